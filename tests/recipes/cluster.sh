#!/bin/sh
# Starts the least of Kubernetes that runs a pod, in the current folder: no scheduler, no controllers and no network.
# It ends once the pod `app` is running, whose container `main` runs ./service.
set -eu
trap '[ $? = 0 ] || journalctl --lines 10 --unit etcd --unit kubelet >&2' EXIT
busybox ip address add 10.0.0.1/32 dev lo
docker import --change 'ENTRYPOINT ["/bin/sleep", "infinity"]' - pause:1 < /root/job.tar
docker save pause:1 job | ctr --namespace k8s.io images import -
ctr --namespace k8s.io images import /root/dist/*-oci.tar
cat > /etc/containerd/config.toml << END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:1"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
END
systemctl restart containerd docker

openssl genrsa -out accounts.key 2048
echo 'secret,admin,1,system:masters' > tokens.csv
mkdir -p ~/.kube
cat > ~/.kube/config << END
---
{apiVersion: v1, kind: Config, current-context: it,
 clusters: [{name: it, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}],
 users: [{name: it, user: {token: secret}}], contexts: [{name: it, context: {cluster: it, user: it}}]}
END
cat > kubelet.yaml << END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: systemd, resolvConf: "",
 makeIPTablesUtilChains: false, evictionHard: {memory.available: 1Mi}, runtimeRequestTimeout: 10m,
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}
END
# Each of the three tells systemd when it is ready.
start() { systemd-run --quiet --unit "$1" --service-type notify --same-dir "$@"; }
start etcd --data-dir /run/etcd --heartbeat-interval 1000 --election-timeout 10000
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --token-auth-file tokens.csv \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer it \
    --disable-admission-plugins ServiceAccount --advertise-address 10.0.0.1 --service-cluster-ip-range 10.1.0.0/24 \
    --kubelet-preferred-address-types InternalIP
start kubelet --config kubelet.yaml --kubeconfig ~/.kube/config --node-ip 10.0.0.1 --hostname-override node

kubectl wait --for create namespace/default --timeout 5m
kubectl create --validate=false --filename - << END
---
{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {nodeName: node, hostNetwork: true, enableServiceLinks: false,
 volumes: [{name: job, hostPath: {path: "$PWD"}}],
 containers: [{name: main, image: job, imagePullPolicy: Never, command: [/job/service], stdin: true,
   securityContext: {runAsUser: 1000}, resources: {limits: {memory: 256Mi}}, volumeMounts: [{name: job, mountPath: /job}]}]}}
END
kubectl wait --for condition=Ready pod/app --timeout 5m
