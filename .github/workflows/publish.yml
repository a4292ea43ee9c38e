# On the tag vVERSION, pushes every image to ghcr.io/OWNER/REPO. docs/images.md says how to set up the signing key.
name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

# Every release moves the plain tags.
concurrency: publish

jobs:
  check:
    uses: ./.github/workflows/check.yml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pip install --constraint requirements/dev.txt .
      - name: Refuse a tag that is not the package's version
        run: |
          version=$(krkn-plugins --version)
          if [[ $GITHUB_REF_NAME != "v${version##* }" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but krkn_plugins/model/release.py has ${version##* }."
            exit 1
          fi
      - name: Use Docker's classic image store, in which a pull for another platform takes the tag
        run: |
          echo '{"features": {"containerd-snapshotter": false}}' | sudo tee /etc/docker/daemon.json
          sudo systemctl restart docker
      - uses: docker/setup-qemu-action@96fe6ef7f33517b61c61be40b68a1882f3264fb8 # v4.2.0
        with:
          platforms: arm64
          cache-image: false
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Build, push and sign
        env:
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: |
          repository=$REGISTRY/${GITHUB_REPOSITORY,,}
          flags=(--push --platform 'linux/amd64,linux/arm64')
          if [[ $COSIGN_PRIVATE_KEY ]]; then
            (umask 077 && printenv COSIGN_PRIVATE_KEY > "$RUNNER_TEMP/cosign.key")
            flags+=(--sign-key "$RUNNER_TEMP/cosign.key")
          else
            echo "::warning::The images are not signed, because the secret COSIGN_PRIVATE_KEY is not set."
          fi
          krkn-plugins images build --repository "$repository" "${flags[@]}"
          krkn-plugins images controller "$repository/controller:${GITHUB_REF_NAME#v}" "${flags[@]}"
