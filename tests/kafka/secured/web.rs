//! A web server on the loopback interface, to stand in for an issuer of credentials.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

pub struct Web {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Web {
    /// `answer` turns a whole request into a status and a body. With a PEM file of a key and its
    /// certificate, it serves HTTPS.
    pub fn start(
        pem: Option<&Path>,
        answer: impl Fn(&str) -> (u16, String) + Send + 'static,
    ) -> Self {
        let tls = pem.map(|pem| {
            let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
            tls.set_private_key_file(pem, SslFiletype::PEM).unwrap();
            tls.set_certificate_chain_file(pem).unwrap();
            tls.build()
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&requests);
        let answer = move |request: String| {
            log.lock().unwrap().push(request.clone());
            answer(&request)
        };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => tls.accept(stream).ok().and_then(|stream| serve(stream, &answer)),
                    None => serve(stream, &answer),
                };
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(stream: impl Read + Write, answer: impl Fn(String) -> (u16, String)) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        stream.read_line(&mut request).ok().filter(|&bytes| bytes > 0)?;
    }
    let length = request.lines().find_map(|l| l.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    let (status, body) = answer(request);
    let head =
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
    stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
}
