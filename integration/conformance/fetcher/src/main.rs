//! Fetches modules with krustlet's own code, set up as `krustlet-wasi` does it.
//!
//!     krustlet-fetch DATA_DIR OUTPUT [INSECURE_REGISTRY...]
//!
//! Each line of standard input is a JSON request with `image`, and optionally
//! `policy`, `username` and `password`. The module goes to the file OUTPUT, and
//! the answer is a line with a JSON string: the error, or an empty one.
//! One process serves many requests because krustlet's client keeps tokens.

use std::io::{stdin, BufRead};
use std::path::Path;

use anyhow::{bail, Context, Result};
use kubelet::container::PullPolicy;
use kubelet::store::{oci::FileStore, Store};
use oci_distribution::client::{ClientConfig, ClientProtocol};
use oci_distribution::{secrets::RegistryAuth, Client, Reference};
use serde_json::Value;

async fn fetch(store: &FileStore<Client>, request: &Value, output: &Path) -> Result<()> {
    let image: Reference = request["image"].as_str().context("no image")?.parse()?;
    let policy = PullPolicy::parse_effective(request["policy"].as_str(), Some(image.clone()))?;
    let auth = match request["username"].as_str() {
        Some(user) => RegistryAuth::Basic(
            user.into(),
            request["password"].as_str().unwrap_or_default().into(),
        ),
        None => RegistryAuth::Anonymous,
    };
    let module = store.get(&image, policy, &auth).await?;
    Ok(std::fs::write(output, module)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [data_dir, output, insecure @ ..] = args.as_slice() else {
        bail!("usage: krustlet-fetch DATA_DIR OUTPUT [INSECURE_REGISTRY...]");
    };
    let client = Client::new(ClientConfig {
        protocol: ClientProtocol::HttpsExcept(insecure.to_vec()),
        ..ClientConfig::default()
    });
    let store = FileStore::new(client, Path::new(data_dir).join(".oci").join("modules"));
    for line in stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let failure = match fetch(&store, &request, Path::new(output)).await {
            Ok(()) => String::new(),
            Err(error) => format!("{error:#}"),
        };
        println!("{}", Value::String(failure));
    }
    Ok(())
}
