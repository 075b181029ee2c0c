package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/resource"
	"github.com/muster/muster/internal/zones"
)

// groupFlags are edits of a group, which may be a new one.
type groupFlags struct {
	base    *int64
	joining []joiner
	leaving []string
	// parts of the one standard policy, by their flags.
	parts map[string]string
	// standard and daily are nil to keep what is there, and empty to remove it.
	standard []resource.Policy
	daily    []resource.DailyChange
	zone     string
	dryRun   bool
}

// joiner keeps the extra priority that they have, if none is given.
type joiner struct {
	name  string
	extra *int64
}

func (f *groupFlags) add(flags *pflag.FlagSet) {
	f.parts = map[string]string{}
	flags.Func("base-priority", "the `priority` at which its users' work starts; higher goes first", func(text string) error { return setNumber(&f.base, text) })
	flags.Func("user", "a user as `NAME[=EXTRA]`, whose work starts at the base plus EXTRA; may be repeated", f.addUsers)
	for part, usage := range map[string]string{
		"queued":    "a `rate` such as 10/5s, which adds 10 for every 5s that work is queued",
		"scheduled": "a `rate` such as 1/10s, for work that is being answered",
		"limit":     "the `priority` above which --queued and --scheduled raise nothing",
	} {
		flags.Func(part, usage, func(text string) error {
			if _, repeated := f.parts[part]; repeated {
				return errors.New("it is given twice: for several policies, repeat --standard")
			}
			f.parts[part] = text
			return setPart(new(resource.Standard), part, text)
		})
	}
	flags.Func("standard", "a whole `policy` such as queued=10/5s,scheduled=1/10s,limit=50; may be repeated, and they add up",
		func(text string) error { return appendOrNone(&f.standard, text, parseStandard) })
	flags.Func("daily", "a `change` from a time of day until the next, such as 18:30=+100,limit=80 or 6:00=0; may be repeated",
		func(text string) error { return appendOrNone(&f.daily, text, parseDailyChange) })
	flags.Var(text(&f.zone), "zone", "the IANA `name` of the zone of the daily changes (default: the stored one, or else yours)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check and show the group, but do not store it")
}

func (f *groupFlags) addUsers(text string) error {
	for one := range strings.SplitSeq(text, ",") {
		name, extra, hasExtra := strings.Cut(one, "=")
		j := joiner{name: strings.TrimSpace(name)}
		if hasExtra {
			if err := setNumber(&j.extra, extra); err != nil {
				return err
			}
		}
		f.joining = append(f.joining, j)
	}
	return nil
}

func (f *groupFlags) any() bool {
	return f.base != nil || len(f.joining)+len(f.leaving)+len(f.parts) > 0 || f.standard != nil || f.daily != nil || f.zone != ""
}

func (f *groupFlags) edit(g *resource.Group) error {
	if f.base != nil {
		g.BasePriority = *f.base
	}
	return errors.Join(f.editUsers(g), f.editStandard(g), f.editDaily(g))
}

func (f *groupFlags) editUsers(g *resource.Group) error {
	find := func(name string) int {
		return slices.IndexFunc(g.Users, func(m resource.Member) bool { return m.Name == name })
	}
	for _, name := range f.leaving {
		i := find(name)
		if i < 0 {
			return fmt.Errorf("--remove-user: %.64q is not in the group; `muster group show %s` lists its users", name, g.Name)
		}
		g.Users = slices.Delete(g.Users, i, i+1)
	}
	for _, j := range f.joining {
		if find(j.name) < 0 {
			g.Users = append(g.Users, resource.Member{Name: j.name})
		}
		if j.extra != nil {
			g.Users[find(j.name)].ExtraPriority = *j.extra
		}
	}
	return nil
}

func isStandard(p resource.Policy) bool { return p.Standard != nil }
func isDaily(p resource.Policy) bool    { return p.DailySchedule != nil }

func (f *groupFlags) editStandard(g *resource.Group) error {
	present := slices.DeleteFunc(slices.Clone(g.Policies), isDaily)
	switch {
	case f.standard != nil && len(f.parts) > 0:
		return errors.New("--standard cannot go with --queued, --scheduled or --limit: give a --standard for each policy")
	case f.standard != nil:
		g.Policies = slices.Concat(f.standard, slices.DeleteFunc(g.Policies, isStandard))
		return nil
	case len(f.parts) == 0:
		return nil
	case len(present) > 1:
		return fmt.Errorf("the group has %d standard policies: replace them with a --standard for each", len(present))
	case len(present) == 0:
		present = []resource.Policy{{Standard: new(resource.Standard)}}
		g.Policies = slices.Concat(present, g.Policies)
	}
	for part, text := range f.parts {
		if err := setPart(present[0].Standard, part, text); err != nil {
			return err
		}
	}
	if present[0].Standard.PriorityLimit == nil {
		return errors.New("give a --limit: how high --queued and --scheduled may raise a priority")
	}
	return nil
}

func (f *groupFlags) editDaily(g *resource.Group) (err error) {
	zone := f.zone
	if i := slices.IndexFunc(g.Policies, isDaily); i >= 0 && zone == "" {
		zone = g.Policies[i].DailySchedule.Zone
	}
	if f.daily != nil {
		g.Policies = slices.DeleteFunc(g.Policies, isDaily)
	}
	if len(f.daily) > 0 {
		if zone == "" {
			if zone, err = zones.Local(); err != nil {
				return fmt.Errorf("give a --zone: %w", err)
			}
		}
		g.Policies = append(g.Policies, resource.Policy{DailySchedule: &resource.DailySchedule{Zone: zone, Changes: f.daily}})
	}
	if f.zone != "" && !slices.ContainsFunc(g.Policies, isDaily) {
		return errors.New("--zone is for daily changes, and the group has none: add --daily")
	}
	for _, p := range g.Policies {
		if isDaily(p) && f.zone != "" {
			p.DailySchedule.Zone = f.zone
		}
	}
	return nil
}
