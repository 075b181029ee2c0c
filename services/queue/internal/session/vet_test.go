package session

import (
	"strings"
	"testing"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/nodelink"
)

func TestAMalformedAnswerEndsAsAnError(t *testing.T) {
	ok, timeout := runv1.Outcome_OUTCOME_OK, runv1.Outcome_OUTCOME_TIMEOUT
	for name, c := range map[string]struct {
		outputs []*runv1.Output
		want    runv1.Outcome
	}{
		"rows":             {[]*runv1.Output{{Outcome: ok, Block: []byte{1}, Label: "its own"}}, ok},
		"all chunks":       {[]*runv1.Output{{Outcome: ok, Digest: []byte("d"), ChunkCount: 2}}, ok},
		"a failure":        {[]*runv1.Output{{Outcome: timeout}}, timeout},
		"no output":        {},
		"two outputs":      {outputs: []*runv1.Output{{Outcome: timeout}, {Outcome: timeout}}},
		"no rows":          {outputs: []*runv1.Output{{Outcome: ok}}},
		"a missing chunk":  {outputs: []*runv1.Output{{Outcome: ok, Digest: []byte("d"), ChunkCount: 3}}},
		"failure and rows": {outputs: []*runv1.Output{{Outcome: timeout, Block: []byte{1}}}},
		"expired":          {outputs: []*runv1.Output{{Outcome: runv1.Outcome_OUTCOME_EXPIRED}}},
		"a long error":     {outputs: []*runv1.Output{{Outcome: timeout, Error: strings.Repeat("x", nodelink.MaxError+1)}}},
	} {
		got := vet([]string{"q"}, &runv1.Answer{Outputs: c.outputs}, map[string]uint32{"d": 2}).GetOutputs()
		if c.want == 0 {
			c.want = runv1.Outcome_OUTCOME_ERROR
		}
		if len(got) != 1 || got[0].GetOutcome() != c.want || got[0].GetLabel() != "q" {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestChunksComeInOrderAndAreBounded(t *testing.T) {
	var u uploads
	add := func(index uint32) error {
		return u.add(&agentv1.Chunk{Run: &agentv1.RunRef{Schedule: 1}, Digest: make([]byte, 32), Index: index})
	}
	if add(1) == nil {
		t.Error("took a chunk out of order")
	}
	taken := uint32(0)
	for taken <= maxChunks && add(taken) == nil {
		taken++
	}
	if got := u.take(1)[string(make([]byte, 32))]; got != maxChunks || len(u) != 0 {
		t.Errorf("took %d chunks, want %d", got, maxChunks)
	}
}
