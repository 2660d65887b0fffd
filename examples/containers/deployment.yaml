apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      containers:
        - name: server
          image: my-server
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
          # Keeps traffic from a pod whose GPU does not work. Kubernetes ignores HEALTHCHECK.
          startupProbe:
            exec:
              command: [envcheck, health, --deep, --require, gpus>=1]
            # The default is 1 s. Waking the driver and making a context get 30 s each.
            timeoutSeconds: 70
            periodSeconds: 10
            failureThreshold: 6
          # The server's own, not envcheck: a restart clears few GPU faults.
          livenessProbe:
            httpGet: {path: /, port: 8000}
            # It begins as soon as the GPU passes, so leave the server time to load.
            initialDelaySeconds: 60
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /, port: 8000}
            timeoutSeconds: 5
