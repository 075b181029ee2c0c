// Package profile reads the stacks in a CPU profile of Go's.
package profile

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"os"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of pprof's format.
const (
	profileSample, profileLocation, profileFunction, profileString = 2, 4, 5, 6

	sampleLocations, sampleValues = 1, 2
	locationID, locationLines     = 1, 4
	lineFunction                  = 1
	functionID, functionName      = 1, 2
)

// Count gives the number of samples whose stack matches, and of all. A stack is the names of its
// functions, innermost first, with a space after each.
func Count(path string, pattern *regexp.Regexp) (matching, all int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return 0, 0, err
	}
	wire, err := io.ReadAll(unzipped)
	if err != nil {
		return 0, 0, err
	}
	var r reader
	names, frames, texts := map[uint64]string{}, map[uint64]string{}, r.fields(wire, profileString)
	for _, function := range r.fields(wire, profileFunction) {
		if name := r.number(function, functionName); name < uint64(len(texts)) {
			names[r.number(function, functionID)] = string(texts[name])
		}
	}
	for _, location := range r.fields(wire, profileLocation) {
		for _, line := range r.fields(location, locationLines) { // several, where calls were inlined
			frames[r.number(location, locationID)] += names[r.number(line, lineFunction)] + " "
		}
	}
	for _, sample := range r.fields(wire, profileSample) {
		var stack strings.Builder
		for _, location := range r.numbers(sample, sampleLocations) {
			stack.WriteString(frames[location])
		}
		count := int(r.number(sample, sampleValues))
		if all += count; pattern.MatchString(stack.String()) {
			matching += count
		}
	}
	return matching, all, r.err
}

// reader takes protobuf messages apart, and keeps its first error.
type reader struct{ err error }

func (r *reader) ok(length int) bool {
	r.err = cmp.Or(r.err, protowire.ParseError(length))
	return r.err == nil
}

// fields gives the bytes of each value of a field.
func (r *reader) fields(message []byte, field protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if !r.ok(length) {
			break
		}
		if number == field {
			value := message[protowire.SizeTag(number):length]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}

// numbers gives the integers of a field, packed or not.
func (r *reader) numbers(message []byte, field protowire.Number) (numbers []uint64) {
	for packed := bytes.Join(r.fields(message, field), nil); len(packed) > 0; {
		number, length := protowire.ConsumeVarint(packed)
		if !r.ok(length) {
			break
		}
		numbers, packed = append(numbers, number), packed[length:]
	}
	return numbers
}

// number is the first of them, or zero.
func (r *reader) number(message []byte, field protowire.Number) uint64 {
	return append(r.numbers(message, field), 0)[0]
}
