package trigger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var zones = strings.Fields(`UTC America/New_York America/Los_Angeles America/St_Johns America/Havana America/Santiago
	America/Sao_Paulo America/Asuncion America/Nuuk America/Caracas Europe/London Europe/Dublin Europe/Berlin Europe/Moscow
	Africa/Cairo Africa/Casablanca Asia/Tehran Asia/Gaza Asia/Beirut Asia/Kolkata Asia/Kathmandu Asia/Pyongyang Australia/Sydney
	Australia/Lord_Howe Australia/Adelaide Pacific/Chatham Pacific/Apia Pacific/Kiritimati Pacific/Norfolk Antarctica/Troll`)

// drawn is a random pattern, with what it means written apart from the parser.
type drawn struct {
	text    string
	parse   func(string) (*Pattern, error)
	matches func(clock time.Time) bool
	twice   bool
}

func drawField(r *rand.Rand, low, high int, likely ...int) (string, func(int) bool) {
	pick := func() int {
		if len(likely) > 0 && r.IntN(4) > 0 {
			return likely[r.IntN(len(likely))]
		}
		return low + r.IntN(high-low+1)
	}
	a, b, step := pick(), pick(), 1+r.IntN(5)
	switch r.IntN(5) {
	case 0:
		return "*", func(int) bool { return true }
	case 1:
		return fmt.Sprintf("*/%d", step), func(n int) bool { return (n-low)%step == 0 }
	case 2:
		a, b = min(a, b), max(a, b)
		return fmt.Sprintf("%d-%d", a, b), func(n int) bool { return a <= n && n <= b }
	default:
		return fmt.Sprintf("%d,%d", a, b), func(n int) bool { return n == a || n == b }
	}
}

// draw favours the date and the small hours around near, where clocks change.
func draw(r *rand.Rand, near time.Time) drawn {
	hour, minute := []int{23, 0, 1, 2, 3}[r.IntN(5)], 15*r.IntN(4)
	atTime := func(c time.Time) bool { return c.Hour() == hour && c.Minute() == minute }
	clock := fmt.Sprintf("%d:%02d", hour, minute)
	switch r.IntN(6) {
	case 0:
		return drawn{text: clock, parse: ParseDaily, matches: atTime}
	case 1:
		return drawn{text: near.Weekday().String() + " " + clock, parse: ParseWeekly,
			matches: func(c time.Time) bool { return atTime(c) && c.Weekday() == near.Weekday() }}
	case 2:
		day := []int{near.Day(), 29, 30, 31}[r.IntN(4)]
		return drawn{text: fmt.Sprint(day, " ", clock), parse: ParseMonthly, matches: func(c time.Time) bool {
			return atTime(c) && c.Day() == min(day, time.Date(c.Year(), c.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day())
		}}
	}
	minutes, inMinutes := drawField(r, 0, 59, 0, 30)
	hours, inHours := drawField(r, 0, 23, 0, 1, 2, 3)
	days, inDays := drawField(r, 1, 28, min(near.Day(), 28))
	months, inMonths := drawField(r, 1, 12, int(near.Month()))
	weekdays, inWeekdays := drawField(r, 0, 6, int(near.Weekday()))
	return drawn{
		text: strings.Join([]string{minutes, hours, days, months, weekdays}, " "), parse: ParseCron,
		twice: strings.ContainsAny(minutes+hours, "*-"),
		matches: func(c time.Time) bool {
			day := inDays(c.Day()) && inWeekdays(int(c.Weekday()))
			if days != "*" && weekdays != "*" {
				day = inDays(c.Day()) || inWeekdays(int(c.Weekday()))
			}
			return day && inMonths(int(c.Month())) && inHours(c.Hour()) && inMinutes(c.Minute())
		},
	}
}

// walk looks at the clock each minute. It fires for every wall time that the clock shows or jumps
// over for the first time, and for one that it shows again only if the pattern fires twice.
func walk(d drawn, zone *time.Location, from, until time.Time) (fired []Instant) {
	shows := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	begin := from.Add(-26 * time.Hour)
	for t, furthest := begin, shows(begin); t.Before(until); t = t.Add(time.Minute) {
		clock := shows(t)
		fires := d.twice && d.matches(clock)
		for furthest.Before(clock) {
			furthest = furthest.Add(time.Minute)
			fires = fires || d.matches(furthest)
		}
		if fires && !t.Before(from) {
			fired = append(fired, At(t))
		}
	}
	return fired
}

// compare checks every question that Rounds answers against the list of them all.
func compare(t *testing.T, r *rand.Rand, name string, rounds *Rounds, want []Instant, from, until Instant) {
	t.Helper()
	var got []Instant
	for next := rounds.After(None); next != Never; next = rounds.After(next) {
		got = append(got, next)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", name, got, want)
	}
	probe := func() Instant {
		if len(want) > 0 && r.IntN(2) == 0 {
			return want[r.IntN(len(want))] + Instant(r.IntN(3)-1)
		}
		return from - 1000 + Instant(r.Int64N(int64(until-from+2000)))
	}
	for range 30 {
		a, b := probe(), probe()
		n, latest := countUpTo(want, a), None
		if n > 0 {
			latest = want[n-1]
			back := r.IntN(n)
			if got := rounds.Back(latest, int64(back)); got != want[n-1-back] {
				t.Fatalf("%s: %d back from %d is %d, want %d", name, back, latest, got, want[n-1-back])
			}
		}
		if rounds.Latest(a) != latest || rounds.Count(a) != int64(n) || rounds.Between(a, b) != int64(max(0, countUpTo(want, b)-n)) {
			t.Fatalf("%s at %d and %d: latest %d, count %d, between %d in %v", name, a, b, rounds.Latest(a), rounds.Count(a), rounds.Between(a, b), want)
		}
	}
}

func TestCalendarsAgreeWithAWalkThroughEveryMinute(t *testing.T) {
	nearChanges := 0
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		location := zone(t, zones[int(seed)%len(zones)])
		near := time.Date(2008+r.IntN(40), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, location)
		if _, change := near.ZoneBounds(); seed%10 == 9 {
			near = time.Date(2040+4*r.IntN(3), 12, 31, 0, 0, 0, 0, location)
		} else if !change.IsZero() {
			near, nearChanges = change, nearChanges+1
		}
		d := draw(r, near)
		pattern, err := d.parse(d.text)
		if err != nil {
			t.Fatalf("seed %d: %s: %v", seed, d.text, err)
		}
		from, until := near.Add(-time.Duration(r.IntN(3*24*60))*time.Minute).Truncate(time.Minute), near.Add(72*time.Hour)
		rounds := NewRounds([]Span{{pattern.In(location), At(from), Never}}, nil, 0, At(until))
		compare(t, r, fmt.Sprintf("seed %d, %q in %v", seed, d.text, location), rounds, walk(d, location, from, until), At(from), At(until))
	}
	if nearChanges < 900 {
		t.Errorf("only %d cases were near a change of the clocks", nearChanges)
	}
}

func TestEditedRoundsAgreeWithAWalk(t *testing.T) {
	const length = 5000
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 1))
		var spans []Span
		var want, requested []Instant
		end := Instant(length/2 + r.IntN(length/2))
		for from := Instant(r.IntN(100)); from < length; from += Instant(r.IntN(2) * r.IntN(300)) {
			start, step, until := Instant(r.IntN(int(from)+100)), Instant(1+r.IntN(200)), from+Instant(r.IntN(1500))
			rule := Every(time.Duration(step)*time.Millisecond, start)
			if r.IntN(5) == 0 {
				rule, step = Once(start), Never
			}
			spans = append(spans, Span{rule, from, until})
			for ; from < until; from++ {
				regular := from >= start && (from-start)%step == 0
				if !regular && r.IntN(400) == 0 {
					requested, regular = append(requested, from), true
				}
				if regular && from < end {
					want = append(want, from)
				}
			}
		}
		compare(t, r, fmt.Sprint("seed ", seed), NewRounds(spans, requested, 0, end), want, 0, length)
	}
}
