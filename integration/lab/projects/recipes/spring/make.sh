#!/usr/bin/env bash
set -euo pipefail
part=$PWD
unset JAVA_HOME
# Debian keeps this machine's own authorities there, which conda-forge's JDK does not know.
if [ -f /etc/ssl/certs/java/cacerts ]; then
	export MAVEN_OPTS="-Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts ${MAVEN_OPTS-}"
fi

mkdir added
spare='<groupId>org.apache.commons</groupId><artifactId>commons-csv</artifactId><version>1.10.0</version>'
sed "s|^  </dependencies>|    <dependency>$spare</dependency>\n&|" project/pom.xml >added/pom.xml

# A local repository has a remote one's layout. It takes a whole build to fill, since go-offline misses some files.
cp -r project "$TMPDIR/build"
cd "$TMPDIR/build"
for pom in project added; do
	cp "$part/$pom/pom.xml" .
	mvn --batch-mode --quiet -Dmaven.repo.local="$part/mirror" dependency:go-offline package -DskipTests
done
find "$part/mirror" -name 'maven-metadata-*.xml' -execdir cp {} maven-metadata.xml \;
