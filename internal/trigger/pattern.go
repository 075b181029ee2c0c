package trigger

import (
	"slices"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// wall is what a clock on the wall shows, as the seconds since it showed the start of 1970.
type wall = int64

// set has a bit for each number that is in it.
type set uint64

const all = ^set(0)

func (s set) has(n int) bool { return s>>n&1 == 1 }

// Pattern is a set of wall times, in no zone yet.
type Pattern struct {
	months, days, weekdays set
	// eitherDay takes a date that is in days or in weekdays, and not only one that is in both.
	eitherDay bool
	// clamp lets a month's last day stand for the later days that it lacks.
	clamp bool
	// times are the seconds after midnight, sorted.
	times []int64
	// twice fires in both passes of a wall time that daylight saving repeats.
	twice bool
}

func floorDiv(a, b int64) int64 {
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

// on reports whether the pattern has times on a day, counted from the start of 1970.
func (p *Pattern) on(day int64) bool {
	date := time.Unix(day*secondsPerDay, 0).UTC()
	_, month, ofMonth := date.Date()
	if !p.months.has(int(month)) {
		return false
	}
	inDays := p.days.has(ofMonth) || p.clamp && p.days>>ofMonth != 0 && date.AddDate(0, 0, 1).Day() == 1
	if p.eitherDay {
		return inDays || p.weekdays.has(int(date.Weekday()))
	}
	return inDays && p.weekdays.has(int(date.Weekday()))
}

// within gives the times of a day that are in [from, until), whether or not the pattern has the day.
func (p *Pattern) within(day int64, from, until wall) []int64 {
	first, _ := slices.BinarySearch(p.times, from-day*secondsPerDay)
	end, _ := slices.BinarySearch(p.times, until-day*secondsPerDay)
	return p.times[first:max(first, end)]
}

// first is the earliest match in [from, until). No pattern goes more than eight years without one.
func (p *Pattern) first(from, until wall) (wall, bool) {
	for day := floorDiv(from, secondsPerDay); day*secondsPerDay < until; day++ {
		if times := p.within(day, from, until); len(times) > 0 && p.on(day) {
			return day*secondsPerDay + times[0], true
		}
	}
	return 0, false
}

// last is the latest match in [from, until).
func (p *Pattern) last(from, until wall) (wall, bool) {
	for day := floorDiv(until, secondsPerDay); (day+1)*secondsPerDay > from; day-- {
		if times := p.within(day, from, until); len(times) > 0 && p.on(day) {
			return day*secondsPerDay + times[len(times)-1], true
		}
	}
	return 0, false
}

// count is the number of matches in [from, until).
func (p *Pattern) count(from, until wall) (n int64) {
	for day := floorDiv(from, secondsPerDay); day*secondsPerDay < until; day++ {
		if p.on(day) {
			n += int64(len(p.within(day, from, until)))
		}
	}
	return n
}
