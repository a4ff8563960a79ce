//! `server WASM SITE PORT` writes the JavaScript bindings of `WASM` into the folder `SITE`, and
//! serves that folder's files on 127.0.0.1. Port 0 takes any free one.

use anyhow::{Context, Result, anyhow, bail};
use std::collections::HashMap;
use tiny_http::{Header, Response, Server};

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    }
}

fn main() -> Result<()> {
    let [wasm, site, port] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: server WASM SITE PORT");
    };
    let port: u16 = port.parse().with_context(|| format!("{port:?} is not a port number"))?;
    let server = Server::http(("127.0.0.1", port))
        .map_err(|error| anyhow!("cannot listen on port {port}: {error}; name another port"))?;
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(wasm)
        .web(true)?
        .omit_default_module_path(false)
        .generate(site)?;

    // Requests pick from this table, so no path of theirs reaches the file system.
    let mut files = HashMap::new();
    for entry in std::fs::read_dir(site)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            files.insert(format!("/{}", entry.file_name().display()), std::fs::read(entry.path())?);
        }
    }
    println!("Serving http://{}/", server.server_addr());
    for request in server.incoming_requests() {
        let name = match request.url().split('?').next() {
            None | Some("/") => "/index.html",
            Some(path) => path,
        };
        let response = match files.get(name) {
            Some(bytes) => Response::from_data(bytes.clone()).with_header(
                Header::from_bytes("Content-Type", content_type(name)).expect("an ASCII header"),
            ),
            None => Response::from_string("not found").with_status_code(404),
        };
        if let Err(error) = request.respond(response) {
            eprintln!("a response was cut short: {error}");
        }
    }
    Ok(())
}
