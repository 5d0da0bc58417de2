{{/* Short enough for the suffixes that Kubernetes and this chart add. */}}
{{- define "tokenweir.name" -}}
{{- $name := contains "tokenweir" .Release.Name | ternary .Release.Name (printf "%s-tokenweir" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "tokenweir.selector" -}}
app.kubernetes.io/name: tokenweir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tokenweir.labels" -}}
{{ include "tokenweir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tokenweir.podLabels" -}}
{{- $own := include "tokenweir.labels" . }}
{{- range $label, $_ := .Values.podLabels }}
{{- if hasKey (fromYaml $own) $label }}
{{- fail (printf "Remove %s from podLabels: the chart writes it." $label) }}
{{- end }}
{{- end }}
{{- $own }}
{{- with .Values.podLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "tokenweir.workloadKind" -}}
{{ .Values.spool.persistent | ternary "StatefulSet" "Deployment" }}
{{- end }}

{{/* Empty for the namespace's own account. The parentheses let `--reuse-values` lack the section. */}}
{{- define "tokenweir.serviceAccountName" -}}
{{- if (.Values.serviceAccount).name }}
{{- .Values.serviceAccount.name }}
{{- else if (.Values.serviceAccount).create }}
{{- include "tokenweir.name" . }}
{{- end }}
{{- end }}

{{/* The defaults are repeated here for `--reuse-values`, which may lack the section. */}}
{{- define "tokenweir.history" -}}
{{- $history := .Values.history | default dict }}
{{- $keepDays := int ($history.keepDays | default 30) }}
{{- if not (dig "enabled" true $history) -}}
{enabled: false}
{{- else if $history.postgres -}}
{url: "${HISTORY_URL}", keep_days: {{ $keepDays }}}
{{- else -}}
{keep_days: {{ $keepDays }}, max_bytes: {{ $history.maxBytes | default "256MB" | quote }}}
{{- end }}
{{- end }}

{{/* The chart's sections come last, so that an error's line number is that of the user's file. */}}
{{- define "tokenweir.config" -}}
{{- range list "listen" "admin" "store" }}
{{- if hasKey (fromYaml $.Values.config) . }}
{{- fail (printf "Remove %s from config: the chart writes it, from drainSeconds, onStoreFailure and existingSecret." .) }}
{{- end }}
{{- end }}
{{- .Values.config }}
listen: {host: 0.0.0.0, port: 8787, drain_seconds: {{ int .Values.drainSeconds }}}
admin: {host: 0.0.0.0, port: 8788, token: "${TOKENWEIR_ADMIN_TOKEN}"}
store: {url: "${REDIS_URL}", on_failure: {{ .Values.onStoreFailure }}, spool_dir: /var/lib/tokenweir/spool}
{{- if not (hasKey (fromYaml .Values.config) "history") }}
history: {{ include "tokenweir.history" . }}
{{- else if (.Values.history).postgres }}
{{- fail "Remove history from config, or set its url there in place of history.postgres." }}
{{- end }}
{{- end }}
