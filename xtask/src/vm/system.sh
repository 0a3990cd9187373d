#!/bin/sh
# What systemd starts in the guest: it installs the releases, makes the users and the images, and runs the recipes.
set -eu
export HOME=/root
{ read -r tests && read -r tracer && read -r TRACER_TESTS_ONLY; } < /etc/tests
for module in "/modules/$(uname -r)"/*; do insmod "$module"; done
echo '127.0.0.1 localhost' > /etc/hosts
hostname localhost
# With the older lists of pages, a test can make some active by reading them twice.
echo n > /sys/kernel/mm/lru_gen/enabled

tar --extract --file /root/dist/*-linux.tar.gz --directory /usr/local --strip-components=1
mkdir -p "$(dirname "$tracer")"
cp /usr/local/bin/tracer "$tracer"
systemctl restart docker
for engine in docker podman; do
    $engine import - job < /root/job.tar
    $engine load --quiet --input /root/dist/*-oci.tar
done

useradd --uid 1000 --create-home local
printf '%s ALL=(ALL) NOPASSWD: ALL\n' local remote > /etc/sudoers.d/tests
systemctl stop slapd nslcd
suffix=$(slapcat -n 0 | sed -n 's/^olcSuffix: //p')
runuser -u openldap -- slapadd << END
dn: uid=remote,$suffix
objectClass: account
objectClass: posixAccount
uid: remote
cn: remote
uidNumber: 4242
gidNumber: 4242
homeDirectory: /home/remote

dn: cn=team,$suffix
objectClass: posixGroup
cn: team
gidNumber: 5001
memberUid: remote
END
printf '%s\n' 'uri ldap://127.0.0.1/' "base $suffix" > /etc/nslcd.conf
printf '%s: files ldap\n' passwd group > /etc/nsswitch.conf
echo 'account required pam_permit.so' > /etc/pam.d/common-account
systemctl start slapd nslcd

echo "vm-test: Linux $(uname -r), $(systemctl --version | head -1), $(docker --version), $(podman --version)"
TRACER_TESTS_COMPILER=$(echo /dev/vport*p1)
export TRACER_TESTS_ONLY TRACER_TESTS_COMPILER TRACER_TESTS_RECIPES=1
"$tests" --color never --test-threads 1 --nocapture recipes::
echo "vm-test: passed"
