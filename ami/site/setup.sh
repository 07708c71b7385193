#!/bin/bash
# The site's part of the image. It runs as root, in this folder, and a failing command fails the
# build. Every job can read what it leaves behind, so give it no secret.

# Users, with the ids that they have on the cluster:
#   groupadd --gid 2000 lab
#   useradd --uid 2001 --gid lab --no-create-home --shell /bin/bash ann

# Software:
#   apt-get install --yes samtools
#   /opt/gridburst/bin/pip install pandas

# The site's own Grid Engine. Debian's is installed unless /usr/local/bin/sge_execd exists:
#   tar -xzf sge.tar.gz -C /opt
#   ln -s /opt/sge/bin/lx-amd64/sge_execd /usr/local/bin/
#   useradd --system --uid 990 sgeadmin
#   install -d -o sgeadmin /var/spool/sge
