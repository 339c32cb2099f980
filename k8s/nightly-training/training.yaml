apiVersion: batch/v1
kind: CronJob
metadata:
  name: training
spec:
  schedule: "30 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 14400
      template:
        metadata:
          labels: {app.kubernetes.io/name: penchant, app.kubernetes.io/component: training}
        spec:
          serviceAccountName: penchant
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: training
              image: penchant
              # --promote releases the new version only if it is no worse than the live one.
              # Write the history with `penchant history --model shop`, to keep its categories.
              args:
                - train
                - shop
                - /training/history.parquet
                - --archive=$(PENCHANT_REGISTRY)/_archive
                - --promote
                - --refusal-ok
                - --json
              envFrom:
                - configMapRef: {name: penchant}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: training-data, mountPath: /training, readOnly: true}
          volumes:
            - name: tmp
              emptyDir: {}
            - name: training-data # Your own claim, which your pipeline fills.
              persistentVolumeClaim: {claimName: training-data, readOnly: true}
