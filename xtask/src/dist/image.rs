//! The container image, as an archive of an OCI image layout with one layer.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::files::{TAR, copy, normalise_modes, sha256, write};
use super::names::{SUMMARY, VERSION};
use crate::architecture::Architecture;
use crate::shell;

pub fn pack(architecture: Architecture, prefix: &Path, scratch: &Path, folder: &Path) -> Result<String> {
    let layout = scratch.join("layout");
    let layer = add_blob(&layout, "layer.v1.tar", &layer(prefix, scratch)?)?;
    let config = json!({
        "architecture": architecture.debian(),
        "os": "linux",
        "config": {
            "Entrypoint": ["tracer"],
            "Env": ["PATH=/usr/local/bin"],
            "WorkingDir": "/tmp",
            "Labels": {"org.opencontainers.image.version": VERSION, "org.opencontainers.image.description": SUMMARY},
        },
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    });
    let config = add_blob(&layout, "config.v1+json", config.to_string().as_bytes())?;
    let kind = "manifest.v1+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": media_type(kind), "config": config, "layers": [layer]});
    let mut manifest = add_blob(&layout, kind, manifest.to_string().as_bytes())?;

    let tag = format!("tracer:{VERSION}");
    // containerd, and Docker on top of it, find a short name only under the long form that it stands for.
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": tag, "io.containerd.image.name": format!("docker.io/library/{tag}")});
    // Docker's older store reads only `manifest.json`.
    let for_docker = json!([{"Config": path_of(&config), "RepoTags": [tag], "Layers": [path_of(&layer)]}]);
    let files = [
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        ("manifest.json", for_docker),
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
    ];
    files.iter().try_for_each(|(name, value)| write(layout.join(name), value.to_string()))?;
    normalise_modes(&layout)?;

    let (name, mut tar) = (format!("tracer-{VERSION}-{}-oci.tar", architecture.kernel()), Command::new("tar"));
    shell::run(tar.args(TAR).arg(folder.join(&name)).arg("blobs").args(files.map(|it| it.0)).current_dir(layout))?;
    Ok(name)
}

/// The prefix, and the folders for reports and temporary files. An engine brings `/proc`, `/sys` and `/dev`.
fn layer(prefix: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let (root, archive) = (scratch.join("root"), scratch.join("layer.tar"));
    let open_to_all = ["tmp", "var/tmp"].map(|path| root.join(path));
    copy(prefix, &root.join("usr/local"))?;
    open_to_all.iter().try_for_each(fs::create_dir_all)?;
    normalise_modes(&root)?;
    open_to_all.iter().try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o1777)))?;
    shell::run(Command::new("tar").args(TAR).arg(&archive).args(["tmp", "usr", "var"]).current_dir(root))?;
    Ok(fs::read(archive)?)
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

/// Returns its descriptor.
fn add_blob(layout: &Path, kind: &str, bytes: &[u8]) -> Result<Value> {
    let digest = format!("sha256:{}", sha256(bytes));
    let descriptor = json!({"mediaType": media_type(kind), "digest": digest, "size": bytes.len()});
    write(layout.join(path_of(&descriptor)), bytes)?;
    Ok(descriptor)
}

fn path_of(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().expect("a descriptor has a digest").replace(':', "/"))
}
