package profile

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"testing"
	"time"
)

func spin(d time.Duration) {
	for started, data := time.Now(), make([]byte, 1<<16); time.Since(started) < d; {
		data[0] = sha256.Sum256(data)[0]
	}
}

func TestCount(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "cpu.prof"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		t.Fatal(err)
	}
	spin(time.Second)
	pprof.StopCPUProfile()

	for pattern, found := range map[string]bool{`profile\.spin \S+\.TestCount `: true, `\.TestCount \S+\.spin `: false} {
		matching, all, err := Count(file.Name(), regexp.MustCompile(pattern))
		if err != nil || all == 0 || (matching > 0) != found {
			t.Errorf("%s: got %d of %d, %v", pattern, matching, all, err)
		}
	}
}
