package importer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/resource"
	"github.com/muster/muster/internal/sqlcheck"
)

const (
	// splayShare makes the splay 10% of the interval, which is osquery's default.
	splayShare = 10
	// originLead begins the last line of a description, by which a later import knows the query.
	originLead = "Imported from "
)

// A schedule's limits, repeated here so that a dry run knows them without a server.
const (
	maxDescription = 4096
	maxStatements  = 32
	maxDiscovery   = 16
	maxSQL         = 128 << 10
)

func (q *query) item(options Options) (Item, error) {
	statements, err := q.statements()
	if err != nil {
		return Item{}, err
	}
	schedule := &resource.Schedule{
		Name:        q.scheduleName(options.Prefix),
		Description: q.description(),
		Statements:  statements,
		Every:       resource.Duration(q.interval),
		OnDemand:    q.interval == 0,
		Splay:       resource.Duration(q.interval / splayShare),
		Target:      q.target(options.Target),
		To:          sorted(options.Destinations),
		SaveEmpty:   q.policy,
		Track:       q.track,
		Paused:      new(!options.Activate || q.disabled),
	}
	if len(statements) == 1 {
		schedule.SQL, schedule.Discovery, schedule.Statements = statements[0].SQL, q.discovery, nil
	}
	return Item{
		Schedule: schedule, Place: q.place, Original: q.name, SQL: q.sql, Discovery: q.discovery,
		Platforms: q.platforms(), Notes: q.notes, policy: q.policy,
	}, nil
}

func (q *query) statements() (statements []resource.Statement, err error) {
	for i, sql := range q.discovery {
		if err := sqlcheck.Check(sql); err != nil {
			return nil, fmt.Errorf("discovery query %d, %w", i+1, err)
		}
	}
	parts := sqlcheck.Split(q.sql)
	if len(parts) > maxStatements || len(q.discovery) > maxDiscovery || len(q.sql) > maxSQL {
		return nil, fmt.Errorf("it has over %d statements, %d discovery queries or %d KiB of SQL: split it", maxStatements, maxDiscovery, maxSQL>>10)
	}
	switch len(parts) {
	case 0:
		return nil, errors.New("it has no SQL: write a SELECT under query")
	case 1:
		if err := sqlcheck.Check(q.sql); err != nil {
			return nil, fmt.Errorf("its SQL, %w", err)
		}
		return []resource.Statement{{SQL: strings.TrimSpace(q.sql), Discovery: q.discovery}}, nil
	}
	for i, sql := range parts {
		if err := sqlcheck.Check(sql); err != nil {
			return nil, fmt.Errorf("statement %d of its SQL, %w", i+1, err)
		}
		statements = append(statements, resource.Statement{Label: fmt.Sprint("q", i+1), SQL: sql, Discovery: q.discovery})
	}
	q.notes = append(q.notes, Note{q.place, "its statements are labelled q1, q2 and so on, and each has its own rows"})
	return statements, nil
}

func (q *query) description() string {
	origin := "\n" + originLead + q.origin()
	about := strings.Join(q.about, "\n")
	if room := max(0, maxDescription-len(origin)); len(about) > room {
		about = strings.ToValidUTF8(about[:room], "")
		q.notes = append(q.notes, Note{q.place, "the description is cut to 4 KiB"})
	}
	return strings.TrimSpace(about + origin)
}

// originOf is the query that a schedule came from, or "" if its description no longer says.
func originOf(s *resource.Schedule) string {
	lines := strings.Split(strings.TrimSpace(s.Description), "\n")
	if origin, ok := strings.CutPrefix(lines[len(lines)-1], originLead); ok {
		return origin
	}
	return ""
}
