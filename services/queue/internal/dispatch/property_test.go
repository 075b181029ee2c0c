package dispatch

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// Whatever happens to a node and the server, each round is run once, counted as missed or closed.
func TestEveryRoundIsAccountedForOnce(t *testing.T) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		upTo := func(d time.Duration) time.Duration {
			return time.Duration(1+r.Int64N(d.Milliseconds())) * time.Millisecond
		}
		var schedules []*Duty
		for id := range 1 + r.IntN(5) {
			interval, start, duration := time.Second+upTo(time.Hour), at(1, 0).Add(upTo(time.Hour)), upTo(day)
			s := every(ids.Schedule(id+1), interval, start, duration)
			if r.IntN(3) == 0 {
				cron, _ := trigger.ParseCron(fmt.Sprintf("*/%d * * * *", 1+r.IntN(59)))
				s = duty(s.ID, cron.In(time.UTC), start, start.Add(duration))
			}
			s.CatchUp, s.Splay = max(s.CatchUp, CatchUp(r.IntN(3))), time.Duration(r.IntN(2))*upTo(interval)
			schedules = append(schedules, s)
		}
		n, ownAbsence := newNode(at(0, 0), schedules...), seed%2 == 0
		n.slots = 1 + r.IntN(3)
		n.connect()
		for n.now < at(30, 0) {
			n.takes = upTo([]time.Duration{time.Second, time.Hour}[r.IntN(2)])
			n.stay(n.now.Add(upTo(2 * time.Hour)))
			switch back := n.now.Add(upTo([]time.Duration{time.Minute, 3 * time.Hour}[r.IntN(2)])); {
			case ownAbsence && r.IntN(3) == 0:
				n.offline(back)
			case ownAbsence && r.IntN(2) == 0:
				n.asleep(back)
			default:
				n.outage(back, upTo(time.Minute))
			}
		}
		n.stay(n.now.Add(day))

		for _, s := range schedules {
			accounted, last := int64(0), handed{}
			for _, h := range n.runs {
				if h.Schedule != s.ID {
					continue
				}
				if h.at < last.until || h.at < h.Due || h.Due < h.Round.Add(s.Splay) || h.at >= s.Rounds.End() || h.Phase != 0 && (!ownAbsence || s.CatchUp != Shift) {
					t.Fatalf("seed %d: %+v after %+v overlaps, is early, is past the end or has moved", seed, h, last)
				}
				if accounted, last = accounted+1+h.Missed, h; accounted != s.Rounds.Count(h.Round) {
					t.Fatalf("seed %d: %d rounds accounted for by %+v, want %d", seed, accounted, h, s.Rounds.Count(h.Round))
				}
			}
			for _, run := range n.closed {
				if run.Schedule == s.ID {
					accounted += 1 + run.Missed
				}
			}
			// An offset can put the last round's due time past the end.
			if want := s.Rounds.Count(s.Rounds.End().Add(-n.stored[s.ID].Phase-s.Splay) - 1); accounted != want {
				t.Fatalf("seed %d: schedule %d has %d rounds accounted for, want %d", seed, s.ID, accounted, want)
			}
		}
	}
}
