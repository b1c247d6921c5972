{{- if include "gpuslice.hasWebhook" . }}
{{- $it := list . "webhook" }}
{{- $name := include "gpuslice.name" $it }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not .Values.webhook.certManager.enabled }}
# The webhook fills it in. It is made here so that the webhook needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $issuer | default (dict "name" (print $name "-ca")) | toJson }}
{{- if not $issuer }}
---
# A lasting authority, so that the caBundle stays the same while the certificate is renewed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "gpuslice.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "gpuslice.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: gpuslice webhook
  duration: 87600h
  secretName: {{ $name }}-ca
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "gpuslice.metadata" (list . "webhook-root") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
{{- end }}
