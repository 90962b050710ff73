# One collector on each GPU node. Put your own registry and tag in the image's name.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: warplight-collector
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: warplight-collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warplight-collector
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      automountServiceAccountToken: false
      containers:
        - name: collector
          image: localhost/warplight:dev
          args:
            - collect
            - --socket=/run/warplight/collector.sock
            # Any pod that mounts the directory may connect, whatever its user.
            - --socket-mode=666
            - --output=/var/lib/warplight
            - --max-mib=4096
            # There is no authentication: limit who reaches this port with a NetworkPolicy.
            - --listen=0.0.0.0:9464
            # To push, add one such as: --parca=http://parca:7070
          ports:
            - { name: http, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            # The kubelet makes both directories for root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: socket, mountPath: /run/warplight }
            - { name: recordings, mountPath: /var/lib/warplight }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: socket
          hostPath: { path: /run/warplight, type: DirectoryOrCreate }
        - name: recordings
          hostPath: { path: /var/lib/warplight, type: DirectoryOrCreate }
        - name: scratch
          emptyDir: {}
