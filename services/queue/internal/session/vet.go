package session

import (
	"crypto/sha256"
	"errors"
	"fmt"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/nodelink"
	"github.com/muster/muster/internal/rowblock"
	"github.com/muster/muster/services/queue/internal/commit"
)

// maxChunks is enough for a run's largest result, with room for data that compression enlarges.
const maxChunks = rowblock.MaxSize/nodelink.ChunkSize + 64

// upload counts the chunks of one run by digest.
type upload struct {
	chunks map[string]uint32
	total  int
}

// uploads are the runs in flight that have sent chunks. It is nil for most nodes.
type uploads map[ids.Schedule]*upload

func (u *uploads) add(chunk *agentv1.Chunk) error {
	if *u == nil {
		*u = uploads{}
	}
	id, digest := ids.Schedule(chunk.GetRun().GetSchedule()), string(chunk.GetDigest())
	run := (*u)[id]
	if run == nil {
		run = &upload{chunks: map[string]uint32{}}
		(*u)[id] = run
	}
	if len(digest) != sha256.Size || len(chunk.GetData()) > nodelink.ChunkSize || chunk.GetIndex() != run.chunks[digest] {
		return errProtocol("a chunk has a SHA-256 digest, at most %d bytes, and the next index", nodelink.ChunkSize)
	}
	if run.total++; run.total > maxChunks {
		return errProtocol("a run has at most %d chunks", maxChunks)
	}
	run.chunks[digest]++
	return nil
}

func (u uploads) take(id ids.Schedule) map[string]uint32 {
	run := u[id]
	if run == nil {
		return nil
	}
	delete(u, id)
	return run.chunks
}

// vet returns the answer if it has the right shape, and otherwise an error outcome that says why
// not. Refusing it instead would make the node send it for ever. History checks the blocks.
func vet(labels []string, answer *runv1.Answer, uploaded map[string]uint32) *runv1.Answer {
	outputs := answer.GetOutputs()
	var err error
	if len(outputs) != len(labels) {
		err = fmt.Errorf("it has %d outputs for %d statements", len(outputs), len(labels))
	}
	for i := 0; err == nil && i < len(outputs); i++ {
		outputs[i].Label = labels[i]
		err = vetOutput(outputs[i], uploaded)
	}
	if err != nil {
		return commit.Failure(labels, runv1.Outcome_OUTCOME_ERROR, "the node's answer is malformed: "+err.Error())
	}
	return answer
}

func vetOutput(output *runv1.Output, uploaded map[string]uint32) error {
	inline, chunked := len(output.GetBlock()) > 0, output.GetChunkCount() > 0
	if len(output.GetError()) > nodelink.MaxError {
		return fmt.Errorf("its error has over %d bytes", nodelink.MaxError)
	}
	switch output.GetOutcome() {
	case runv1.Outcome_OUTCOME_OK, runv1.Outcome_OUTCOME_EMPTY:
		if inline == chunked || chunked && output.GetChunkCount() != uploaded[string(output.GetDigest())] {
			return errors.New("its rows did not come, either whole or as all of their chunks")
		}
	case runv1.Outcome_OUTCOME_ERROR, runv1.Outcome_OUTCOME_TIMEOUT, runv1.Outcome_OUTCOME_TOO_LARGE, runv1.Outcome_OUTCOME_CANCELLED:
		if inline || chunked || output.GetRowCount() != 0 {
			return errors.New("it has both a failure and rows")
		}
	default:
		return fmt.Errorf("a node cannot report the outcome %v", output.GetOutcome())
	}
	return nil
}
