apiVersion: v1
kind: Service
metadata: {name: broker-remote}
spec:
  type: LoadBalancer
  selector: {app: broker}
  # The port is given by number, so that a broker without TLS is not exposed.
  ports: [{name: amqps, port: 5671, targetPort: 5671}]
