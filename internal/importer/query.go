package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// query is what all formats are read into. A pack or a team is read into one as well, which its
// queries inherit and can only narrow.
type query struct {
	// kind is such as "osquery query", and group is its pack or team, of which groupKind says which.
	kind, name       string
	groupKind, group string
	place            Place
	notes            []Note
	content
}

// content is the part of a query that does not depend on where it was found.
type content struct {
	sql       string
	discovery []string
	about     []string
	// interval is 0 for on demand.
	interval                time.Duration
	track, policy, disabled bool
	// systems is nil for all of them. foreign are platforms that stand in for systems.
	systems, foreign []string
	// percent is 0 for all nodes.
	percent int64
	// terms are the other parts of its target.
	terms []string
}

// inherit starts a query within q.
func (q query) inherit(kind, name string, place Place) query {
	// Systems differ in how they compose accents, in the names of files above all.
	q.kind, q.name, q.group, q.place = kind, norm.NFC.String(name), norm.NFC.String(q.group), place
	q.notes, q.about, q.terms, q.foreign = slices.Clone(q.notes), slices.Clone(q.about), slices.Clone(q.terms), slices.Clone(q.foreign)
	return q
}

// origin tells a query from all others, wherever its file is.
func (q *query) origin() string {
	if q.group == "" {
		return fmt.Sprintf("%s %.256q", q.kind, q.name)
	}
	return fmt.Sprintf("%s %.256q of %s %.256q", q.kind, q.name, q.groupKind, q.group)
}

func (q *query) notef(at value, format string, args ...any) {
	q.notes = append(q.notes, at.notef(format, args...))
}

// describe keeps the fields that are only for people.
func (q *query) describe(o object, keys ...string) {
	for _, key := range keys {
		switch text := strings.TrimSpace(strings.Join(o.take(key).texts(), ", ")); {
		case text == "":
		case key == "description":
			q.about = append(q.about, text)
		default:
			q.about = append(q.about, strings.ToUpper(key[:1])+key[1:]+": "+text)
		}
	}
}

// restrict reads what both a pack and a query may have. Both must hold, and a shard is the nodes
// below a number, so the smaller one decides.
func (q *query) restrict(o object) {
	q.platform(o.take("platform"), asWritten)
	if shard := o.take("shard").number(); shard > 0 && shard < 100 {
		q.percent = min(shard, cmp.Or(q.percent, shard))
	}
	q.minimumVersion(o.take("version"))
}

func (q *query) minimumVersion(v value) {
	if version := v.text(); version != "" && version != "null" {
		q.notef(v, "the minimum osquery version is not carried over: a node that lacks a table or column reports an error")
		q.about = append(q.about, "Minimum osquery version: "+version)
	}
}

// scheduled reads what an entry of a pack has, in osquery and in Fleet.
func (q *query) scheduled(o object) {
	q.describe(o, "description", "value")
	q.restrict(o)
	if q.every(o.take("interval")); q.interval == 0 {
		q.notef(o.value, "with no interval it runs on demand, and not at osquery's default interval")
	}
	q.track = !o.take("snapshot").flag(false)
	if removed := o.take("removed"); !removed.flag(true) && q.track {
		q.keepRemovals(removed)
	}
	for _, key := range []string{"denylist", "blacklist"} {
		// False asks for what Muster does anyway.
		if v := o.take(key); v.flag(false) {
			q.notef(v, "%q is not carried over: a run that passes a limit fails, and the next round tries again", key)
		}
	}
}

func (q *query) every(seconds value) { q.interval = time.Duration(seconds.number()) * time.Second }

func (q *query) keepRemovals(at value) {
	q.notef(at, "ignoring removed rows is not carried over: a tracked schedule has no such switch")
}
