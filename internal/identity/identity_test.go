package identity

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func served(config *tls.Config) (chain []*x509.Certificate) {
	for _, der := range must(config.GetCertificate(nil)).Certificate {
		chain = append(chain, must(x509.ParseCertificate(der)))
	}
	return chain
}

func TestAPinTrustsOnlyItsCAsServers(t *testing.T) {
	ours, theirs := must(NewAuthority("ca")), must(NewAuthority("ca"))
	server, other := served(ours.ServerTLS(tls.NoClientCert)), served(theirs.ServerTLS(tls.NoClientCert))
	node := must(x509.ParseCertificate(must(ours.Issue(must(newKey()).Public(), Client("node", "", time.Now().Add(Year))))))
	for name, chain := range map[string][]*x509.Certificate{
		"ours":                    server,
		"another CA's":            other,
		"another's beside our CA": {other[0], other[1], ours.Certificate},
		"a node's":                {node, ours.Certificate},
		"the CA's own":            {ours.Certificate, ours.Certificate},
	} {
		err := PinnedTLS(Pin(ours.Certificate)).VerifyConnection(tls.ConnectionState{PeerCertificates: chain})
		if (err == nil) != (name == "ours") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAServerRenewsAndAWrongClockStillConnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := must(NewAuthority("ca"))
		config := ca.ServerTLS(tls.NoClientCert, "muster.example")
		first := served(config)
		<-time.After(Year)
		if err := PinnedTLS(Pin(ca.Certificate)).VerifyConnection(tls.ConnectionState{PeerCertificates: first}); err != nil {
			t.Errorf("a year ahead: %v", err)
		}
		if _, err := served(config)[0].Verify(x509.VerifyOptions{Roots: Pool(ca.Certificate), DNSName: "muster.example"}); err != nil {
			t.Errorf("after a year: %v", err)
		}
	})
}

func TestKeysAreMadeOnceAndKeptPrivate(t *testing.T) {
	keys := Keys(filepath.Join(t.TempDir(), "keys"))
	var creating sync.WaitGroup
	for _, service := range []string{"a", "b", "a", "b"} {
		creating.Go(func() {
			if err := keys.Create(Wanted{Services: []string{service}}); err != nil {
				t.Error(err)
			}
		})
	}
	creating.Wait()
	for _, service := range []string{"a", "b"} {
		if err := must(keys.Pair(service)).Leaf.CheckSignatureFrom(must(keys.Certificate(ServicesCA))); err != nil {
			t.Errorf("%s: %v", service, err)
		}
		if mode := must(os.Stat(keys.path(service + ".key"))).Mode(); mode != 0o600 {
			t.Errorf("%s's key has mode %v", service, mode)
		}
	}
}

func contents(keys Keys) map[string]string {
	files := map[string]string{}
	for _, file := range must(os.ReadDir(string(keys))) {
		files[file.Name()] = string(must(os.ReadFile(keys.path(file.Name()))))
	}
	return files
}

func TestANewServiceGetsItsPairAndNothingElseChanges(t *testing.T) {
	keys := Keys(t.TempDir())
	if err := keys.Create(Wanted{Services: []string{"old"}}); err != nil {
		t.Fatal(err)
	}
	before, both := contents(keys), []string{"old", "new"}
	if _, err := keys.Services(both); err == nil || !strings.Contains(err.Error(), "no new.crt: run `muster keys create DIR`") {
		t.Errorf("want the step, got %v", err)
	}
	if err := keys.Create(Wanted{Services: both}); err != nil {
		t.Fatal(err)
	}
	if err := must(keys.Pair("new")).Leaf.CheckSignatureFrom(must(keys.Certificate(ServicesCA))); err != nil {
		t.Error(err)
	}
	after := contents(keys)
	maps.DeleteFunc(after, func(name, _ string) bool { return strings.HasPrefix(name, "new.") })
	if !maps.Equal(before, after) {
		t.Error("other files changed")
	}
}

func TestAFolderThatCannotIssueIsLeftAlone(t *testing.T) {
	keys := Keys(t.TempDir())
	if err := keys.Create(Wanted{Services: []string{"old"}}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"services-ca.key", "nodes-ca.crt", "nodes-ca.key"} {
		if err := os.Remove(keys.path(name)); err != nil {
			t.Fatal(err)
		}
	}
	before := contents(keys)
	if err := keys.Create(Wanted{Services: []string{"old", "new"}}); err == nil || !strings.Contains(err.Error(), "needs services-ca.key: put that back") {
		t.Errorf("want the step, got %v", err)
	}
	if !maps.Equal(before, contents(keys)) {
		t.Error("the folder changed")
	}
}
