// Package simulation reads the files of `muster priority simulate`, and draws what comes of them.
package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/arbiter/simulate"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/resource"
	"github.com/muster/muster/internal/resource/strict"
)

const (
	// DefaultStart is fixed, so that a file gives the same output on every day.
	DefaultStart = "2027-01-01T00:00:00Z"
	maxMistakes  = 20
)

type file struct {
	resource.PrioritySettings
	Slots   *int    `json:"slots"`
	Start   string  `json:"start"`
	Groups  []group `json:"groups"`
	Bunches []bunch `json:"bunches"`
}

// group may keep the kind that it has in a file for apply.
type group struct {
	resource.Group
	Kind string `json:"kind"`
}

type bunch struct {
	Name    string            `json:"name"`
	User    string            `json:"user"`
	Arrives resource.Duration `json:"arrives"`
	Runs    *int              `json:"runs"`
	RunTime resource.Duration `json:"runTime"`
	Live    bool              `json:"live"`
	Urgent  bool              `json:"urgent"`
}

// Simulation is a file that has been checked.
type Simulation struct {
	// Warnings are about what may not be meant.
	Warnings []string

	policy *arbiter.Policy
	load   simulate.Load
	at     strict.Value
}

// Read reads a file, or standard input for "-". Its error has a line for each mistake.
func Read(path string) (*Simulation, error) {
	at, err := strict.ReadOne(path)
	if err != nil {
		return nil, err
	}
	var f file
	if err := at.Decode(&f); err != nil {
		return nil, err
	}
	s := &Simulation{at: at}
	if errs := slices.Concat(s.readPolicy(&f), s.readFleet(&f), s.readBunches(f.Bunches)); len(errs) > 0 {
		return nil, errors.Join(errs[:min(len(errs), maxMistakes)]...)
	}
	s.warnOfStrangers()
	return s, nil
}

// Run returns the outcomes in the order of the file's bunches.
func (s *Simulation) Run() ([]simulate.Outcome, error) {
	outcomes, err := simulate.Run(s.policy, s.load)
	if err != nil {
		return nil, s.at.Refuse("bunches", "%v", err)
	}
	return outcomes, nil
}

// in refuses the fields of one item of a list.
func (s *Simulation) in(list string, i int) resource.Refuse {
	return func(path, format string, args ...any) error {
		return s.at.Refuse(fmt.Sprintf("%s[%d].%s", list, i, path), format, args...)
	}
}

func (s *Simulation) readPolicy(f *file) []error {
	config, errs := &priorityv1.Config{Settings: f.Message()}, f.Check(s.at.Refuse)
	last := map[string]int{}
	for i, g := range f.Groups {
		if errs = append(errs, g.Check(s.in("groups", i))...); g.Kind != "" && g.Kind != g.Ref().Kind {
			errs = append(errs, s.in("groups", i)("kind", "write %s, or leave it out", g.Ref().Kind))
		}
		config.Groups, last[g.Name] = append(config.Groups, g.Message()), i
	}
	if len(errs) > 0 {
		return errs
	}
	policy, err := priorities.Compile(config)
	for _, fault := range priorities.Faults(err) {
		refuse := s.at.Refuse
		if i, found := last[fault.Group]; found {
			refuse = s.in("groups", i)
		}
		errs = append(errs, refuse(fault.Field, "%s", fault.Problem))
	}
	s.policy = policy
	for _, g := range config.GetGroups() {
		s.Warnings = append(s.Warnings, priorities.Warnings(g, config.GetSettings())...)
	}
	return errs
}

func (s *Simulation) readFleet(f *file) (errs []error) {
	start, hasOffset, _ := command.ParseDate(cmp.Or(strings.TrimSpace(f.Start), DefaultStart))
	if s.load.Start = start; !hasOffset || start.Year() < 2000 || start.Year() > 2099 {
		errs = append(errs, s.at.Refuse("start", "write a time from 2000 to 2099 with its offset, such as 2027-03-01T18:00:00+01:00"))
	}
	if f.Slots != nil {
		if s.load.Slots = *f.Slots; s.load.Slots < 1 {
			errs = append(errs, s.at.Refuse("slots", "write 1 or more, or leave it out to give every run a node of its own"))
		}
	}
	return errs
}

func (s *Simulation) readBunches(bunches []bunch) (errs []error) {
	if n := len(bunches); n < 1 || n > simulate.MaxBunches {
		return []error{s.at.Refuse("bunches", "give 1 to %d, each such as {name: a, user: ana, arrives: 0s, runs: 1, runTime: 10s}", simulate.MaxBunches)}
	}
	first, room := map[string]int{}, simulate.MaxRuns
	for i, written := range bunches {
		require := func(ok bool, field, format string, args ...any) bool {
			if !ok {
				errs = append(errs, s.in("bunches", i)(field, format, args...))
			}
			return ok
		}
		b := simulate.Bunch{
			Who:     arbiter.Who{Name: written.Name, User: written.User, Live: written.Live || written.Urgent, Urgent: written.Urgent},
			Arrives: time.Duration(written.Arrives), Runs: *cmp.Or(written.Runs, new(1)), RunTime: time.Duration(written.RunTime),
		}
		other, taken := first[b.Name]
		if require(b.Name != "", "name", "it is missing") && require(!taken, "name", "bunches[%d] is also %.64q: give each its own", other, b.Name) {
			first[b.Name] = i
		}
		require(b.Arrives <= simulate.MaxTime, "arrives", "write 0s to 365d")
		require(b.RunTime >= time.Millisecond && b.RunTime <= simulate.MaxTime, "runTime", "say how long one run takes, from 1ms to 365d")
		if require(b.Runs >= 1, "runs", "write 1 or more") && require(b.Runs <= room, "runs", "all bunches together may have at most %d", simulate.MaxRuns) {
			room -= b.Runs
		}
		s.load.Bunches = append(s.load.Bunches, b)
	}
	return errs
}

// warnOfStrangers tells of users who are in no group, but are spelt much like one who is.
func (s *Simulation) warnOfStrangers() {
	members, seen := slices.Sorted(maps.Keys(s.policy.Members)), map[string]bool{"": true}
	for _, b := range s.load.Bunches {
		if _, listed := s.policy.Members[b.User]; listed || seen[b.User] || len(seen) > maxMistakes {
			continue
		}
		seen[b.User] = true
		if hint := strict.Suggest(b.User, members); hint != "" {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the user %.64q is in no group, and so falls in %s%s", b.User, priorities.DefaultGroup, hint))
		}
	}
}
