package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
)

func TestNodeListSearchesAndPages(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	token := admin.Token()
	for _, name := range []string{"web-2", "db-1", "web-1", "web-2"} {
		rig.StartAgent(t, programs, token, name, "--label", "rack="+name[len(name)-1:])
	}
	admin.Dismiss(admin.Agent("web-3"))

	checkNames(t, "by name", admin.NodeNames("WEB"), "web-1", "web-2", "web-2", "web-3")
	checkNames(t, "by label", admin.NodeNames("--search", "rack=1"), "db-1", "web-1")
	checkNames(t, "by id", admin.NodeNames(admin.Nodes()[0].ID[2:]), "db-1")
	checkNames(t, "offline", admin.NodeNames("--offline"), "web-3")
	checkNames(t, "all filters", admin.NodeNames("web", "--online", "--target", "rack!=2"), "web-1")
	admin.Command("node", "list", "nothing").Says(t, "No node matches")
	admin.Command("node", "list", "--page", "garbage").Refused(t, "token")
	admin.Command("node", "show", "web-2").Refused(t, admin.Nodes()[2].ID, admin.Nodes()[3].ID)

	// The first page ends between the two nodes of one name.
	var pages []string
	for more := []string{"", ""}; more != nil && len(pages) < 5; {
		list := rig.NewProcess(t, "list", admin.Command("node", "list", "web", "-o", "jsonl", "--limit", "2", "--page", more[1]))
		list.Start()
		checkEqual(t, "the status", list.Wait().ExitCode(), 0)
		var names []string
		for _, node := range rig.Lines[rig.Node](t, list.Stdout()) {
			names = append(names, node.Name)
		}
		pages, more = append(pages, strings.Join(names, " ")), regexp.MustCompile(`--page (\S+)`).FindStringSubmatch(list.Stderr())
	}
	checkNames(t, "pages", pages, "web-1 web-2", "web-2 web-3")
}

func TestRetiringANodeEndsItsRunsUntilItIsRestored(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	desktop, laptop := admin.Agent("desktop"), admin.Agent("laptop")
	admin.Dismiss(laptop)
	desktop.Put("stall")
	admin.Create("busy", stallingSQL, "--every", "1h", "--timeout", "1h")
	desktop.AwaitStarted("busy")
	ids := []string{admin.Nodes()[0].ID, admin.Nodes()[1].ID}

	admin.Do("node", "retire", "desktop", "laptop")
	for _, run := range admin.AwaitCount("busy", 2) {
		checkCancelled(t, run, "the node was retired")
	}
	checkNames(t, "the fleet", admin.NodeNames())
	checkNames(t, "the retired", admin.NodeNames("--retired"), "desktop", "laptop")
	desktop.Remove("stall")
	laptop.Start()
	rig.Poll(t, func() error {
		if !strings.Contains(laptop.Stderr(), "this node is retired") {
			return fmt.Errorf("%s has not been told", laptop.Name)
		}
		return nil
	})
	laptop.Stop()

	admin.Do("node", "restore", "desktop", "laptop")
	laptop.Connect()
	round := admin.RunNow("busy")
	runs := admin.AwaitRound("busy", round, 2)
	checkNames(t, "answers", runs.Ended("ok").Nodes(), "desktop", "laptop")
	checkNames(t, "ids", []string{runs.On("desktop")[0].NodeID, runs.On("laptop")[0].NodeID}, ids...)
}

func TestAnAbsentNodeIsRetiredAfterTheSetTime(t *testing.T) {
	begin(t)
	const after = 3 * time.Second
	admin := rig.StartServer(t, programs, "--retire-after", after.String()).Admin
	admin.Agent("desktop")
	laptop := admin.Agent("laptop")
	leaving := now()
	laptop.Stop()
	rig.Poll(t, func() error {
		if retired := admin.NodeNames("--retired"); !slices.Equal(retired, []string{"laptop"}) {
			return fmt.Errorf("retired are %q", retired)
		}
		return nil
	})
	retired := rig.List[struct {
		At time.Time `json:"retired_at"`
	}](admin, "node", "show", "laptop")[0]
	if away := retired.At.Sub(leaving); away < after {
		t.Errorf("it was retired after only %v", away)
	}
	checkNames(t, "the fleet", admin.NodeNames(), "desktop")
}
