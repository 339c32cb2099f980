# An option of both the base and production: uncomment `components` there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - training.yaml
patches:
  # The job trains on what the learner has learned too. Delete the archive's older files as it grows.
  - target: {kind: Deployment, name: learner}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --archive=$(PENCHANT_REGISTRY)/_archive
