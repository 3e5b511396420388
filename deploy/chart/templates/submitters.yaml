apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-submitter
  namespace: {{ .Release.Namespace }}
rules:
{{ include "hgdist.jobRules" . }}
{{- if .Values.notebooks }}
- apiGroups: [kubernetes.dask.org]
  resources: [daskclusters]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
{{- end }}
{{- with .Values.submitters }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-submitter
  namespace: {{ $.Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $.Release.Name }}-submitter
subjects:
{{ toYaml . }}
{{- end }}
