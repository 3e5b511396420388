{{- if .Values.cronJob.enabled }}
{{- $name := printf "%s-cron" .Release.Name }}
{{- $cron := .Values.cronJob }}
{{- $image := required "cronJob.image is required" $cron.image }}
{{- if not $cron.command }}{{ fail "cronJob.command is required" }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
rules:
{{ include "hgdist.jobRules" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
---
# This pod only submits and follows. The pods that do the work are specified by `hgdist submit`.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
spec:
  schedule: {{ $cron.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          enableServiceLinks: false
          {{- with $cron.imagePullSecret }}
          imagePullSecrets:
            - name: {{ . | quote }}
          {{- end }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: submit
              image: {{ $image | quote }}
              command: [hgdist, submit]
              args:
                - {{ printf "--image=%s" $image | quote }}
                - --namespace={{ .Release.Namespace }}
                - --no-keep
                {{- with $cron.imagePullSecret }}
                - {{ printf "--image-pull-secret=%s" . | quote }}
                {{- end }}
                {{- range concat $cron.options (list "--") $cron.command }}
                - {{ toString . | replace "$" "$$" | quote }}
                {{- end }}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {cpu: "1", memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: scratch, emptyDir: {}}
{{- end }}
