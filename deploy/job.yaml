# The default run on a Spot machine. Put in your image and bucket, or print your own:
#   antics job --image=your-registry/antics:0.1.0 \
#     --root_dir=gs://your-bucket/ant --name=ant --spot --service_account=antics
apiVersion: batch/v1
kind: Job
metadata:
  name: ant
  labels:
    app.kubernetes.io/name: antics
    app.kubernetes.io/instance: ant
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: 'True'
    - action: Ignore
      onExitCodes:
        containerName: trainer
        operator: In
        values:
        - 75
    - action: FailJob
      onExitCodes:
        containerName: trainer
        operator: In
        values:
        - 2
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: trainer
        image: your-registry/antics:0.1.0
        command:
        - antics
        - train
        args:
        - --root_dir=gs://your-bucket/ant
        resources:
          requests:
            cpu: "4"
            memory: "4Gi"
          limits:
            cpu: "4"
            memory: "4Gi"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: shm
          mountPath: /dev/shm
      volumes:
      - name: shm
        emptyDir:
          medium: Memory
      nodeSelector:
        cloud.google.com/gke-spot: 'true'
      tolerations:
      - key: cloud.google.com/gke-spot
        operator: Equal
        value: 'true'
        effect: NoSchedule
      serviceAccountName: antics
