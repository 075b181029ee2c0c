package lead

import (
	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/stored"
	"github.com/muster/muster/internal/trigger"
)

var format = stored.NewFormat[arbiterv1.Snapshot]("snapshot of ages")

func encodeSnapshot(bunches []*arbiter.Standing) ([]byte, error) {
	snapshot := new(arbiterv1.Snapshot)
	for _, b := range bunches {
		snapshot.Bunches = append(snapshot.Bunches, &arbiterv1.Snapshot_Bunch{
			Demand: priorities.EncodeDemand(&b.Demand), Age: priorities.EncodeAge(b.Key, b.Age), IdleMs: int64(b.IdleSince),
		})
	}
	return format.Encode(snapshot)
}

// decodeSnapshot takes nil for none.
func decodeSnapshot(data []byte) (bunches []*arbiter.Standing, err error) {
	if data == nil {
		return nil, nil
	}
	snapshot, err := format.Decode(data)
	for _, b := range snapshot.GetBunches() {
		_, age := priorities.DecodeAge(b.GetAge())
		bunches = append(bunches, &arbiter.Standing{
			Bunch: arbiter.Bunch{Demand: priorities.DecodeDemand(b.GetDemand()), Age: age}, IdleSince: trigger.Instant(b.GetIdleMs()),
		})
	}
	return bunches, err
}
