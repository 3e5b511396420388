# Who may submit, follow and cancel jobs in the release's namespace, as RBAC subjects:
#   - {kind: Group, name: pathology}
#   - {kind: ServiceAccount, name: notebook}
submitters: []

# Also let them start clusters for notebooks, and reach those through the API server.
notebooks: true

# Scheduled reprocessing: a CronJob that calls `hgdist submit`.
cronJob:
  enabled: false
  schedule: "0 2 * * 0"
  # Of the CronJob and of the jobs that it submits.
  image: ""
  imagePullSecret: ""
  # Options of `hgdist submit`, such as [--workers, "2:20", --secret, bucket].
  options: []
  # The command, such as [run, s3://lab/cohort.csv, --store, s3://lab/brca].
  command: []
