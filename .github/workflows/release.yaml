name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  # npm's packages run here, where the token can write nothing.
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      version: ${{ steps.package.outputs.version }}
      registry: ${{ steps.package.outputs.registry }}
      image: ${{ steps.package.outputs.image }}
      charts: ${{ steps.package.outputs.charts }}
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - if: vars.REGISTRY == ''
        run: |
          echo "::error::Set the Actions variable REGISTRY to the host name of GitHub's container registry, and run this again."
          exit 1
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version: 24
          package-manager-cache: false
      - run: npm ci --ignore-scripts
      - id: package
        run: >-
          node scripts/package-release.ts --tag "$GITHUB_REF_NAME" --registry "$REGISTRY"
          --repository "$GITHUB_REPOSITORY" --out release >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: release
          path: release
          if-no-files-found: error

  push:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.package.outputs.version }}
      REGISTRY: ${{ needs.package.outputs.registry }}
      IMAGE: ${{ needs.package.outputs.image }}
      CHARTS: ${{ needs.package.outputs.charts }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: release
      - name: Sign in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      # The Dockerfile runs nothing on the target platform, so arm64 needs no emulator.
      - name: Build and push the image
        run: |
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - name: Push the chart
        run: helm push "release/lastcall-chart-$VERSION.tgz" "$CHARTS"

  # Last, so that no release names an image that is not there.
  release:
    needs: [package, push]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: release
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          VERSION: ${{ needs.package.outputs.version }}
          IMAGE: ${{ needs.package.outputs.image }}
          CHARTS: ${{ needs.package.outputs.charts }}
          IS_PRERELEASE: ${{ contains(needs.package.outputs.version, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" release/* --verify-tag --prerelease="$IS_PRERELEASE" \
            --title "lastcall $VERSION" \
            --notes "The image is \`$IMAGE:$VERSION\`, and the chart is \`$CHARTS/lastcall\`."
