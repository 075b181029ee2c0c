package nodelink

import (
	"slices"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
)

// Split gives the messages that carry a result: itself, or chunks and then itself without the
// blocks that they hold.
func Split(result *agentv1.Result) (messages []*agentv1.ConnectRequest) {
	if proto.Size(result) > ChunkSize {
		result = proto.CloneOf(result)
		sent := map[string]bool{}
		for _, output := range result.GetAnswer().GetOutputs() {
			for data := range slices.Chunk(output.GetBlock(), ChunkSize) {
				if !sent[string(output.GetDigest())] {
					chunk := &agentv1.Chunk{Run: result.GetRun(), Digest: output.GetDigest(), Index: output.GetChunkCount(), Data: data}
					messages = append(messages, &agentv1.ConnectRequest{Kind: &agentv1.ConnectRequest_Chunk{Chunk: chunk}})
				}
				output.ChunkCount++
			}
			output.Block, sent[string(output.GetDigest())] = nil, true
		}
	}
	return append(messages, &agentv1.ConnectRequest{Kind: &agentv1.ConnectRequest_Result{Result: result}})
}

// ReturnedRows is whether a schedule last returned rows on a node, after one more answer. A failure
// tells nothing, so it leaves that as it was before.
func ReturnedRows(answer *runv1.Answer, before bool) bool {
	failed := false
	for _, output := range answer.GetOutputs() {
		if output.GetOutcome() == runv1.Outcome_OUTCOME_OK {
			return true
		}
		failed = failed || output.GetOutcome() != runv1.Outcome_OUTCOME_EMPTY
	}
	return failed && before
}
