package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/arbiter/simulate"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
)

const (
	maxColumns = 70
	maxRows    = 50
	maxName    = 20
	// tickEvery is the columns from one time on the axis to the next.
	tickEvery = 10
)

// The marks. Where several fall in one column, the last of them shows.
const (
	absent = iota
	queued
	partly
	running
	preempted

	marks = " .+#x"
)

// Timeline draws a row for each of the first bunches, over an axis of time and a legend.
func Timeline(outcomes []simulate.Outcome) string {
	shown := outcomes[:min(len(outcomes), maxRows)]
	names, width, end := make([]string, len(shown)), 0, time.Duration(0)
	for i, o := range shown {
		if names[i] = output.Printable(o.Name); utf8.RuneCountInString(names[i]) > maxName {
			names[i] = fmt.Sprintf("%.*s~", maxName-1, names[i])
		}
		width, end = max(width, utf8.RuneCountInString(names[i])), max(end, o.Finished)
	}
	var text strings.Builder
	line := func(name, rest string) { fmt.Fprintf(&text, "%-*s  %s\n", width, name, strings.TrimRight(rest, " ")) }
	step := columnWidth(end)
	for i := range shown {
		line(names[i], row(&shown[i], step))
	}
	ruler, times := axis(end, step)
	line("", ruler)
	line("", times)
	fmt.Fprintf(&text, "\n%c running   %c some runs running, others queued   %c queued   %c preempted   A column is %s.\n",
		marks[running], marks[partly], marks[queued], marks[preempted], command.FormatDuration(step))
	if len(shown) < len(outcomes) {
		fmt.Fprintf(&text, "Only the first %d of %d bunches are drawn.\n", len(shown), len(outcomes))
	}
	return text.String()
}

// columnWidth is the shortest that fits, of those that put round times on the axis.
func columnWidth(end time.Duration) time.Duration {
	const ms, s, m, h = time.Millisecond, time.Second, time.Minute, time.Hour
	tick := 10 * ms
	for _, next := range []time.Duration{
		20 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, s, 2 * s, 5 * s, 10 * s, 20 * s, 30 * s,
		m, 2 * m, 5 * m, 10 * m, 20 * m, 30 * m, h, 2 * h, 6 * h, 12 * h, 24 * h,
	} {
		if tick/tickEvery*maxColumns < end {
			tick = next
		}
	}
	for tick/tickEvery*maxColumns < end {
		tick *= 2
	}
	return tick / tickEvery
}

// columns is how many begin before a time.
func columns(until, step time.Duration) int { return int((until + step - 1) / step) }

func row(o *simulate.Outcome, step time.Duration) string {
	cells := make([]byte, columns(o.Finished, step))
	for i, point := range o.Timeline {
		until, mark := o.Finished, byte(running)
		if i+1 < len(o.Timeline) {
			until = o.Timeline[i+1].At
		}
		if point.Executing == 0 {
			mark = queued
		} else if point.Phase == arbiter.Queued {
			mark = partly
		}
		for column := int(point.At / step); column < columns(until, step); column++ {
			cells[column] = max(cells[column], mark)
		}
	}
	for _, at := range o.PreemptedAt {
		cells[at/step] = preempted
	}
	for i, mark := range cells {
		cells[i] = marks[mark]
	}
	return string(cells)
}

func axis(end, step time.Duration) (ruler, times string) {
	line := bytes.Repeat([]byte{'-'}, columns(end, step)+1)
	for column := 0; column < len(line); column += tickEvery {
		line[column] = '|'
		times += fmt.Sprintf("%-*s", tickEvery, cmp.Or(command.FormatDuration(time.Duration(column)*step), "0"))
	}
	return string(line), times
}
