# Your own Redis and bucket, pods spread over nodes and zones, and a standby learner.
# Set the image and the bucket here, and create the Secret as docs/kubernetes.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: penchant
resources:
  - ../service
  - budgets.yaml
# components: [../nightly-training]
images:
  - {name: penchant, newName: registry.example.com/penchant, newTag: 0.1.0}
configMapGenerator:
  - name: penchant
    behavior: merge
    literals:
      - PENCHANT_REGISTRY=s3://example-bucket/penchant
      - PENCHANT_REDIS_PREFIX=penchant # Each registry on one Redis needs its own.
      - AWS_REGION=us-east-1
patches:
  - path: scorer.yaml
  - path: learner.yaml
  # Without this Secret, the service account's own identity is used for the bucket.
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: penchant-s3, optional: true}}
  - target: {kind: Deployment, name: learner}
    patch: |
      - op: add
        path: /spec/template/spec/initContainers/0/envFrom/-
        value: {secretRef: {name: penchant-s3, optional: true}}
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/envFrom/-
        value: {secretRef: {name: penchant-s3, optional: true}}
