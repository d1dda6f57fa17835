# Headless: the name resolves to every ready pod, so that clients balance call by call. A cluster IP
# would pin each client's one connection to one pod.
apiVersion: v1
kind: Service
metadata:
  name: tokenwire
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tokenwire
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: kubernetes.io/h2c
    - name: http
      port: 8000
      targetPort: http
      appProtocol: http
