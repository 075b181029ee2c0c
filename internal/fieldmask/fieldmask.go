// Package fieldmask applies the masks of updates.
package fieldmask

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/internal/apierr"
)

// Copy copies the top-level fields that a mask names, set or not, if all of them are settable.
func Copy[M proto.Message](into, from M, mask, settable []string) error {
	source, target := proto.Clone(from).ProtoReflect(), into.ProtoReflect()
	for _, name := range mask {
		if !slices.Contains(settable, name) {
			return apierr.Invalid("INVALID_FIELD", "update_mask: %.100q cannot be set; these can: %s", name, strings.Join(settable, ", "))
		}
		if field := target.Descriptor().Fields().ByName(protoreflect.Name(name)); source.Has(field) {
			target.Set(field, source.Get(field))
		} else {
			target.Clear(field)
		}
	}
	return nil
}
