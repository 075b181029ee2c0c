package resource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
)

// ParseRef reads KIND/NAME, or KIND for all of a kind. The kind may be in any case, and plural.
func ParseRef(text string) (Ref, error) {
	word, name, slash := strings.Cut(text, "/")
	singular := func(word string) string { return strings.TrimSuffix(strings.ToLower(word), "s") }
	for _, kind := range kindNames() {
		if singular(word) == singular(kind) && slash == (name != "") {
			return Ref{kind, name}, nil
		}
	}
	return Ref{}, fmt.Errorf("cannot read %.64q: write KIND or KIND/NAME, such as schedule/ports; the kinds are %s",
		text, strings.ToLower(strings.Join(kindNames(), ", ")))
}

// Export gives the chosen resources, or all, by kind and name and without secrets. What has ended
// would run again on another server, so it is listed in ended instead, unless it is chosen by name
// or one of the others needs it. What every server begins with is given only if it is chosen by name.
func Export(ctx context.Context, conn grpc.ClientConnInterface, chosen ...Ref) (resources []Resource, ended []Ref, _ error) {
	existing, err := inventory(ctx, conn, func(kind string) bool {
		return len(chosen) == 0 || slices.ContainsFunc(chosen, func(ref Ref) bool { return ref.Kind == kind })
	})
	if err != nil {
		return nil, nil, err
	}
	inScope := func(ref Ref) bool { return len(chosen) == 0 || slices.Contains(chosen, Ref{Kind: ref.Kind}) }
	included := map[Ref]bool{}
	var include func(Ref)
	include = func(ref Ref) {
		included[ref] = true
		for _, needed := range existing[ref].needs() {
			if existing[needed] != nil && inScope(needed) && !included[needed] {
				include(needed)
			}
		}
	}
	for _, ref := range chosen {
		if existing[ref] != nil {
			include(ref)
		} else if ref.Name != "" {
			return nil, nil, fmt.Errorf("there is no %.150s", ref)
		}
	}
	for ref, s := range existing {
		if inScope(ref) && !s.ended && !s.initial {
			include(ref)
		}
	}
	for _, ref := range sortedRefs(existing) {
		if included[ref] {
			resources = append(resources, existing[ref].Resource)
		} else if inScope(ref) && existing[ref].ended {
			ended = append(ended, ref)
		}
	}
	return resources, ended, nil
}
