{{/* Unless they say otherwise, these take a part: a dict of root and name, such as "queue". */}}

{{- define "muster.name" -}}
{{- $release := .root.Release.Name }}
{{- contains "muster" $release | ternary $release (print $release "-muster") | trunc 45 | trimSuffix "-" }}-{{ .name }}
{{- end }}

{{/* Takes the root. */}}
{{- define "muster.keysSecret" -}}
{{ .Values.keys.existingSecret | default (include "muster.name" (dict "root" . "name" "keys")) }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{/* Also takes a suffix for the name, labels and annotations. */}}
{{- define "muster.metadata" -}}
metadata:
  name: {{ include "muster.name" . }}{{ with .suffix }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "muster.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The start of a pod template, to the fields of its spec that all pods share. Also takes annotations. */}}
{{- define "muster.podTemplate" -}}
metadata:
  labels: {{- merge (include "muster.selector" . | fromYaml) .root.Values.pod.labels | toYaml | nindent 4 }}
  {{- with merge (dict) (.annotations | default dict) .root.Values.pod.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- include "muster.podSpec" . | nindent 2 }}
{{- end }}

{{/* Also takes serviceAccount, without which a pod has no token. */}}
{{- define "muster.podSpec" -}}
# Kubernetes would otherwise set MUSTER_… variables of its own, from the names of Services.
enableServiceLinks: false
{{- with .serviceAccount }}
serviceAccountName: {{ . }}
{{- else }}
automountServiceAccountToken: false
{{- end }}
{{- range $field, $value := omit .root.Values.pod "annotations" "labels" | merge (pick .root.Values "imagePullSecrets") }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The fields that all containers share. Also takes image, which defaults to Muster's, and resources. */}}
{{- define "muster.container" -}}
{{- $image := .image | default .root.Values.image -}}
name: {{ .name }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ .root.Values.imagePullPolicy }}
resources: {{ .resources | default (dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "256Mi")) | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The volume "keys", with the part's own pair and no more than it needs. Also takes entries and optional. */}}
{{- define "muster.keysVolume" -}}
name: keys
secret:
  secretName: {{ include "muster.keysSecret" .root }}
  defaultMode: 288 # 0440
  {{- if .optional }}
  optional: true
  {{- end }}
  items:
    {{- range concat (list (print .name ".crt") (print .name ".key")) (.entries | default list) }}
    - {key: {{ . }}, path: {{ . }}}
    {{- end }}
{{- end }}

{{/* The variable NATS_PASSWORD or REDIS_PASSWORD, to which later variables and arguments can refer. */}}
{{- define "muster.password" -}}
name: {{ upper .name }}_PASSWORD
valueFrom:
  secretKeyRef: {name: {{ include "muster.keysSecret" .root }}, key: {{ .name }}-password}
{{- end }}

{{/* The volume "data" on the part's claim. */}}
{{- define "muster.dataVolume" -}}
name: data
persistentVolumeClaim:
  claimName: {{ (get .root.Values .name).volume.existingClaim | default (include "muster.name" .) }}
{{- end }}

{{/* That claim, as a document, unless the user brings one. */}}
{{- define "muster.claim" -}}
{{- $volume := (get .root.Values .name).volume }}
{{- if not $volume.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "muster.metadata" (merge (dict "annotations" (dict "helm.sh/resource-policy" "keep")) .) }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $volume.size }}}
{{- end }}
{{- end }}

{{/*
A NetworkPolicy, as a document, that shuts the part's pods but for its rules. A rule has a port,
and either callers, which are parts of this release, or from, which is open to all if empty.
*/}}
{{- define "muster.networkPolicy" -}}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "muster.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range .rules }}
    - ports: [{port: {{ .port }}}]
      {{- if .callers }}
      from:
        {{- range .callers }}
        - podSelector:
            matchLabels: {{- include "muster.selector" (dict "root" $.root "name" .) | nindent 14 }}
        {{- end }}
      {{- else if .from }}
      from: {{ toJson .from }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
