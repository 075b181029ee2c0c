{{/*
The services, as YAML. Every other template derives from this table.
  callers  the services that call it
  stores   the sections of the values whose URL it gets
  ca       the CA whose key it holds
  sqlite   whether its state is on a volume, which allows only one pod
  public   its port for the world outside, and the values that describe it
*/}}
{{- define "muster.services" -}}
scheduler:
  callers: [gateway]
  stores: [nats]
queue:
  callers: [gateway, scheduler]
  stores: [nats, redis]
  ca: nodes-ca
  sqlite: {{ not (or .Values.redis.bundled (include "muster.outside" .Values.redis)) }}
  public: {name: nodes, port: 7401, address: nodeAddress, listenFlag: node-listen, addressFlag: node-address}
priority:
  callers: [gateway, queue]
  stores: [nats, redis]
  sqlite: {{ not (or .Values.redis.bundled (include "muster.outside" .Values.redis)) }}
results:
  callers: [gateway, scheduler]
  stores: [nats, postgres]
  sqlite: {{ not (include "muster.outside" .Values.postgres) }}
gateway:
  callers: []
  stores: [nats]
  ca: users-ca
  public: {name: clients, port: 7400, address: clientAddress, listenFlag: listen, addressFlag: client-address}
{{- end }}

{{/*
The stores, as YAML: the variables that name each one and its CA, and for those that can be
bundled, the port and the start of the URL.
*/}}
{{- define "muster.stores" -}}
nats: {urlVariable: MUSTER_NATS, caVariable: MUSTER_NATS_CA, port: 4222, login: "tls://muster"}
redis: {urlVariable: MUSTER_REDIS, caVariable: MUSTER_REDIS_CA, port: 6379, login: "rediss://default"}
postgres: {urlVariable: MUSTER_DATABASE, caVariable: PGSSLROOTCERT}
{{- end }}

{{/* Not empty if a store's section of the values names an outside server. */}}
{{- define "muster.outside" -}}
{{ or .url .urlSecret.name }}
{{- end }}

{{/* The HOST:PORT that the world is told. Takes root and public. */}}
{{- define "muster.address" -}}
{{ get .root.Values .public.address | default (printf "127.0.0.1:%v" .public.port) }}
{{- end }}

{{/* The host of that address, by which TLS passthrough routes. */}}
{{- define "muster.host" -}}
{{ regexReplaceAll ":[0-9]+$" (include "muster.address" .) "" }}
{{- end }}
