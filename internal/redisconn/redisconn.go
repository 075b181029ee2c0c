// Package redisconn connects to Redis: a single server, Sentinel or Cluster.
package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/muster/muster/internal/identity"
)

// errURL does not quote the URL, which may hold a password.
var errURL = errors.New("--redis must be redis://HOST:6379/0, redis+sentinel://HOST:26379?master_name=NAME&addr=HOST2:26379 " +
	"or redis+cluster://HOST:6379?addr=HOST2:6379, with rediss for TLS")

// Open makes the client that the URL's scheme names, which connects on first use. ca is a PEM file,
// or "" for the system's CAs.
func Open(url, ca string) (redis.UniversalClient, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	scheme, topology, _ := strings.Cut(scheme, "+")
	if scheme != "redis" && scheme != "rediss" {
		return nil, errURL
	}
	var config *tls.Config
	if ca != "" && scheme == "redis" {
		return nil, errors.New("--redis-ca needs a rediss URL")
	}
	if scheme == "rediss" {
		// No server name is set, so that each server that Sentinel or Cluster names is checked as itself.
		config = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if ca != "" {
		var err error
		if config.RootCAs, err = identity.LoadPool(ca); err != nil {
			return nil, fmt.Errorf("--redis-ca: %w", err)
		}
	}
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	switch url = scheme + "://" + rest; topology {
	case "":
		if options, err := redis.ParseURL(url); err == nil {
			options.TLSConfig, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = config, true, quiet
			return redis.NewClient(options), nil
		}
	case "sentinel":
		if options, err := redis.ParseFailoverURL(url); err == nil && options.MasterName != "" {
			options.TLSConfig, options.ContextTimeoutEnabled = config, true
			return redis.NewFailoverClient(options), nil
		}
	case "cluster":
		if options, err := redis.ParseClusterURL(url); err == nil {
			options.TLSConfig, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = config, true, quiet
			return redis.NewClusterClient(options), nil
		}
	}
	return nil, errURL
}

// LogTo sends the library's own log lines, for the whole process, to log. Every failure that they
// mention also comes back as an error.
func LogTo(log *slog.Logger) { redis.SetLogger(libraryLog{log}) }

type libraryLog struct{ log *slog.Logger }

func (l libraryLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}
