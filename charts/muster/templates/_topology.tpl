{{/*
The services, as YAML. Every other template derives from this table.
  callers   the services that call it
  stores    the sections of the values whose URL it gets
  ca        the CA whose key it holds
  onVolume  whether its state is on a volume, which allows only one pod
  public    its port for the world outside, and the values that describe it
*/}}
{{- define "muster.services" -}}
{{- include "muster.completeValues" . -}}
scheduler:
  callers: [gateway]
  stores: [nats]
queue:
  callers: [gateway, scheduler]
  stores: [nats, redis]
  ca: nodes-ca
  onVolume: {{ not (or .Values.redis.bundled (include "muster.outside" .Values.redis)) }}
  public: {name: nodes, port: 7401, address: nodeAddress, listenFlag: node-listen, addressFlag: node-address}
priority:
  callers: [gateway, queue]
  stores: [nats, redis]
  onVolume: {{ not (or .Values.redis.bundled (include "muster.outside" .Values.redis)) }}
results:
  callers: [gateway, scheduler]
  stores: [nats, postgres]
  onVolume: {{ not (include "muster.outside" .Values.postgres) }}
gateway:
  callers: []
  stores: [nats]
  ca: users-ca
  public: {name: clients, port: 7400, address: clientAddress, listenFlag: listen, addressFlag: client-address}
{{- end }}

{{/*
`helm upgrade --reuse-values` takes the old chart's defaults in place of values.yaml, so a release
from chart 0.1 has none for priority. This repeats them, and a test keeps the two alike.
*/}}
{{- define "muster.completeValues" -}}
{{- $given := .Values.priority | default dict }}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "64Mi") "limits" (dict "memory" "512Mi") }}
{{- $_ := set .Values "priority" (dict
  "replicas" (dig "replicas" 1 $given)
  "resources" (dig "resources" $resources $given)
  "volume" (merge (dict) ($given.volume | default dict) (dict "size" "1Gi"))) }}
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
