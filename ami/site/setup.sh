#!/bin/bash
# The site's part of the image. It runs as root, in this folder, and a failing command fails the
# build. Every job can read what it leaves behind, so give it no secret.

# Software:
#   apt-get install --yes samtools
#   /opt/gridburst/bin/pip install pandas

# The site's own Grid Engine. Debian's is installed unless /usr/local/bin/sge_execd exists:
#   tar -xzf sge.tar.gz -C /opt
#   ln -s /opt/sge/bin/lx-amd64/sge_execd /usr/local/bin/
#   useradd --system --uid 990 sgeadmin
#   install -d -o sgeadmin /var/spool/sge
