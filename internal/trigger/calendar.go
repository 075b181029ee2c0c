package trigger

import "time"

// farSeconds stands for the ends of time in a zone that has no change before or after some point.
const farSeconds = 1 << 45

// In gives the instants at which the clocks of a zone show the pattern.
//
// A wall time that the zone skips fires at the first instant after the gap. One that it repeats
// fires the first time only, unless the pattern is of a kind that fires all through an hour.
func (p *Pattern) In(zone *time.Location) Rule { return calendar{p, zone} }

// Wall is the moment at which the clocks of a zone show the date and time that t has in UTC, by the
// rules of In.
func Wall(t time.Time, zone *time.Location) time.Time {
	day := floorDiv(t.Unix(), secondsPerDay)
	p := &Pattern{months: 1 << t.Month(), days: 1 << t.Day(), weekdays: all, times: []int64{t.Unix() - day*secondsPerDay}}
	return p.In(zone).after(At(t.AddDate(0, 0, -2))).Time().Add(time.Duration(t.Nanosecond())).In(zone)
}

type calendar struct {
	*Pattern
	zone *time.Location
}

// period is a stretch of Unix seconds, [start, end), in which the zone has one offset.
type period struct {
	start, end, offset int64
	// atStart is set if the pattern fires at start.
	atStart bool
	// open is the first second after start at which it may fire again.
	open int64
}

func (c calendar) period(second int64) period {
	t := time.Unix(second, 0).In(c.zone)
	start, end := t.ZoneBounds()
	_, offset := t.Zone()
	p := period{start: -farSeconds, end: farSeconds, offset: int64(offset), open: -farSeconds}
	if !end.IsZero() {
		// Beyond a zone's listed changes, Go ends a leap year's last period a day early.
		if p.end = end.Unix(); p.end <= second {
			p.end += secondsPerDay
		}
	}
	if start.IsZero() {
		return p
	}
	_, before := start.Add(-time.Second).Zone()
	p.start = start.Unix()
	if before > offset && !c.twice {
		p.open = p.start + int64(before-offset)
		return p
	}
	_, p.atStart = c.first(p.start+int64(min(before, offset)), p.start+p.offset+1)
	p.open = p.start + 1
	return p
}

func (c calendar) after(t Instant) Instant {
	for from := floorDiv(int64(t), 1000) + 1; ; {
		p := c.period(from)
		if p.atStart && from == p.start {
			return Instant(from * 1000)
		}
		if match, ok := c.first(max(from, p.open)+p.offset, p.end+p.offset); ok {
			return Instant((match - p.offset) * 1000)
		}
		from = p.end
	}
}

func (c calendar) latest(t Instant) Instant {
	for to := floorDiv(int64(t), 1000); ; {
		p := c.period(to)
		if match, ok := c.last(p.open+p.offset, to+1+p.offset); ok {
			return Instant((match - p.offset) * 1000)
		}
		if p.atStart {
			return Instant(p.start * 1000)
		}
		to = p.start - 1
	}
}

func (c calendar) between(after, to Instant) (n int64) {
	for from, until := floorDiv(int64(after), 1000)+1, floorDiv(int64(to), 1000)+1; from < until; {
		p := c.period(from)
		if p.atStart && from == p.start {
			n++
		}
		n += c.count(max(from, p.open)+p.offset, min(p.end, until)+p.offset)
		from = p.end
	}
	return n
}
