use axum::{Json, Router, routing::get, routing::post};
use serde::{Deserialize, Serialize};

const MARK: &str = "unedited";

#[derive(Deserialize)]
struct NewUser {
    name: String,
}

#[derive(Serialize)]
struct User {
    id: u64,
    name: String,
}

async fn create_user(Json(user): Json<NewUser>) -> Json<User> {
    Json(User { id: 1, name: user.name })
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    tracing_subscriber::fmt::init();
    let app = Router::new()
        .route("/", get(|| async { MARK }))
        .route("/users", post(create_user));
    let listener = tokio::net::TcpListener::bind("0.0.0.0:8080").await?;
    tracing::info!("listening");
    axum::serve(listener, app).await
}
