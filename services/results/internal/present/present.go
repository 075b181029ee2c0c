// Package present turns stored records into runs as users see them.
package present

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/rowblock"
	"github.com/muster/muster/services/results/internal/history"
)

// Run is one statement of a record, without its rows.
func Run(record *runv1.Record, output *runv1.Output) *resultsv1.Run {
	id, answer := history.RunID(record), record.GetAnswer()
	run := &resultsv1.Run{
		Id:          id.String(),
		Schedule:    record.GetScheduleName(),
		Statement:   output.GetLabel(),
		NodeId:      id.Node.String(),
		Node:        record.GetNodeName(),
		Labels:      make(map[string]string, len(record.GetNodeLabels())),
		RoundTime:   instant(record.GetRoundMs()),
		DueTime:     instant(record.GetDueMs()),
		ReceiveTime: instant(record.GetReceivedMs()),
		Outcome:     output.GetOutcome(),
		Error:       output.GetError(),
		Missed:      record.GetMissed(),
		Attempt:     answer.GetAttempt(),
		Elapsed:     durationpb.New(time.Duration(answer.GetElapsedUs()) * time.Microsecond),
		RowCount:    output.GetRowCount(),
		Revision:    record.GetRevision(),
	}
	// A node may say anything, and a time that has no RFC 3339 form would break readers.
	if reported := instant(answer.GetNodeTimeMs()); answer.GetNodeTimeMs() != 0 && reported.IsValid() {
		run.NodeTime = reported
	}
	for _, pair := range record.GetNodeLabels() {
		key, value, _ := strings.Cut(pair, "=")
		run.Labels[key] = value
	}
	return run
}

func instant(ms int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMilli(ms)) }

// Load decodes an output's rows into table. A failure has none.
func Load(ctx context.Context, h *history.History, record *runv1.Record, output *runv1.Output, table *rowblock.Table) error {
	if len(output.GetBlock()) == 0 && output.GetChunkCount() == 0 {
		*table = rowblock.Table{}
		return nil
	}
	block, err := h.Block(ctx, record, output)
	if err == nil {
		err = table.Load(block)
	}
	if err != nil {
		return fmt.Errorf("read the rows of run %s: %w", history.RunID(record), err)
	}
	return nil
}
