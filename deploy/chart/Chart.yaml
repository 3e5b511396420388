apiVersion: v2
name: hgdist
description: Permission to submit hgdist jobs to a namespace, and scheduled reprocessing
type: application
version: 0.1.0
