package trigger

import (
	"bufio"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func instant(t testing.TB, text string) Instant {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return At(parsed)
}

func following(rule Rule, after Instant, n int) (times []string) {
	for range n {
		after = rule.after(after)
		times = append(times, after.Time().Format(time.RFC3339))
	}
	return times
}

func TestPublicCronCases(t *testing.T) {
	file, err := os.Open("../../../shared/cases/cron.jsonl")
	if err != nil {
		t.Skip("the public cron cases are not here")
	}
	defer file.Close()
	count := 0
	for lines := bufio.NewScanner(file); lines.Scan(); count++ {
		var c struct {
			Cron, Zone, After string
			Next              []string
		}
		if err := json.Unmarshal(lines.Bytes(), &c); err != nil {
			t.Fatal(err)
		}
		pattern, err := ParseCron(c.Cron)
		if (err != nil) != (len(c.Next) == 0) {
			t.Errorf("%s: error %v", lines.Text(), err)
		} else if err == nil {
			if got := following(pattern.In(zone(t, c.Zone)), instant(t, c.After), len(c.Next)); !slices.Equal(got, c.Next) {
				t.Errorf("%s: got %v", lines.Text(), got)
			}
		}
	}
	if count == 0 {
		t.Error("there were no cases")
	}
}

func TestCalendars(t *testing.T) {
	for _, c := range []struct {
		parse                   func(string) (*Pattern, error)
		text, zone, after, want string
	}{
		{ParseDaily, "1:00:30 pm", "UTC", "2027-01-01T13:00:30Z", "2027-01-02T13:00:30Z"},
		{ParseDaily, "12am", "Asia/Kolkata", "2027-01-01T00:00:00Z", "2027-01-01T18:30:00Z"},
		{ParseDaily, "2:30", "Europe/Berlin", "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z 2027-03-29T00:30:00Z"},
		{ParseDaily, "02:30", "Europe/Berlin", "2027-10-30T12:00:00Z", "2027-10-31T00:30:00Z 2027-11-01T01:30:00Z"},
		// Samoa had no 30 December 2011.
		{ParseDaily, "09:00", "Pacific/Apia", "2011-12-29T20:00:00Z", "2011-12-30T10:00:00Z 2011-12-30T19:00:00Z"},
		{ParseWeekly, "Friday-Mon 09:00", "UTC", "2027-01-02T10:00:00Z", "2027-01-03T09:00:00Z 2027-01-04T09:00:00Z 2027-01-08T09:00:00Z"},
		{ParseWeekly, "tues, thu  9:00 AM", "UTC", "2027-01-02T10:00:00Z", "2027-01-05T09:00:00Z 2027-01-07T09:00:00Z"},
		{ParseMonthly, "31 13:00", "UTC", "2028-01-31T13:00:00Z", "2028-02-29T13:00:00Z 2028-03-31T13:00:00Z 2028-04-30T13:00:00Z"},
		{ParseMonthly, "29,30 13:00", "UTC", "2027-02-01T00:00:00Z", "2027-02-28T13:00:00Z 2027-03-29T13:00:00Z"},
		{ParseCron, "0 0 29 2 *", "Europe/Berlin", "2096-03-01T00:00:00Z", "2104-02-28T23:00:00Z"},
		{ParseCron, "@YEARLY", "America/New_York", "2040-12-31T12:00:00Z", "2041-01-01T05:00:00Z"},
	} {
		pattern, err := c.parse(c.text)
		if err != nil {
			t.Fatalf("%s: %v", c.text, err)
		}
		want := strings.Fields(c.want)
		if got := following(pattern.In(zone(t, c.zone)), instant(t, c.after), len(want)); !slices.Equal(got, want) {
			t.Errorf("%s in %s: got %v, want %v", c.text, c.zone, got, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		parse      func(string) (*Pattern, error)
		text, want string
	}{
		{ParseDaily, "24:00", "no time of day"},
		{ParseDaily, "13", "no time of day"},
		{ParseDaily, "13:00:00.5", "no time of day"},
		{ParseWeekly, "13:00", "a day of the week and a time"},
		{ParseWeekly, "mo 13:00", `"mo" is no day of the week`},
		{ParseMonthly, "32 13:00", "write 1 to 31"},
		{ParseCron, "", "0 fields"},
		{ParseCron, "0 0 * * * *", "6 fields"},
		{ParseCron, "60 * * * *", "no minute"},
		{ParseCron, "*/0 * * * *", "step"},
		{ParseCron, "*/90 * * * *", "step"},
		{ParseCron, "1,,2 * * * *", "no minute"},
		{ParseCron, "0 0 L * *", "no day of the month"},
		{ParseCron, "@reboot", "there is no @reboot"},
		{ParseCron, "0 0 31 apr,jun *", "never fire"},
		{ParseCron, strings.Repeat("1,", 600) + "1 * * * *", "over 1024 bytes"},
	} {
		if _, err := c.parse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %q", c.text, err, c.want)
		}
	}
}
