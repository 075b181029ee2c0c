package resource

import (
	"net/url"
	"strings"
)

const redacted = "REDACTED"

func isFile(address string) bool { return strings.HasPrefix(strings.ToLower(address), "file:") }

// redact hides every part of a URL that can hold a secret, since no rule tells a token from a name:
// the user and password, the query's values, the fragment and, as with chat services, a webhook's path.
func redact(address string) string {
	if isFile(address) {
		return address
	}
	u, err := url.Parse(address)
	// An @ after the host is a password with an unescaped /, ? or #, whose start was read as the host.
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return redacted
	}
	if u.User != nil {
		u.User = url.User(redacted)
	}
	if strings.HasPrefix(u.Scheme, "http") && strings.Trim(u.Path, "/") != "" {
		u.Path, u.RawPath = "/"+redacted, ""
	}
	if u.RawQuery != "" {
		pairs := strings.Split(u.RawQuery, "&")
		for i, pair := range pairs {
			// A bare token may end in base64's padding, which does not make it a name.
			if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
				pairs[i] = name + "=" + redacted
			} else {
				pairs[i] = redacted
			}
		}
		u.RawQuery = strings.Join(pairs, "&")
	}
	if u.Fragment != "" {
		u.Fragment, u.RawFragment = redacted, ""
	}
	return u.String()
}
