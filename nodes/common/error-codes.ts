/** Every `code` of a `Problem` or a failed thread. Codes are stored and sent to clients, so they are never renamed. */
// biome-ignore format: one code per line would take a hundred lines
export type ErrorCode =
  | "aborted" | "config_required"
  | "already_decided" | "ambiguous_thread" | "bad_signature" | "callback_refused" | "cannot_listen" | "closed"
  | "config_not_found" | "confirmation_required" | "cross_site" | "cursor_lost" | "database_in_use" | "database_locked"
  | "database_moved" | "database_newer" | "database_required" | "database_unavailable" | "denied" | "denied_by_policy"
  | "disable" | "dns_unavailable" | "expired" | "failure_after_effect" | "forbidden" | "gate_bypassed"
  | "gate_inside_action" | "gate_outside_service" | "graph_error" | "hook_timeout" | "idempotency_mismatch"
  | "in_progress" | "internal" | "invalid_arguments" | "invalid_config" | "invalid_cursor" | "invalid_encoding"
  | "invalid_input" | "invalid_json" | "invalid_option" | "invalid_request" | "invalid_user" | "name_taken" | "no_key"
  | "no_record" | "node_timeout" | "not_built" | "not_confirmed" | "not_editable" | "not_embedded" | "not_executed"
  | "not_failed" | "not_found" | "not_healthy" | "not_ready" | "not_unknown" | "other_format" | "other_graph"
  | "outcome_unsettled" | "overloaded" | "own_account" | "password_change_required" | "pause_swallowed"
  | "policy_failed" | "prepare_failed" | "process_crashed" | "provider_unavailable" | "rate_limited" | "record_damaged"
  | "refused" | "repeated_denial" | "request_pending" | "run_cancelled" | "run_over" | "runaway" | "stale_account" | "stale_version"
  | "state_too_large" | "still_busy" | "still_open" | "stream_expired" | "thread_cancelled" | "thread_done" | "thread_erased"
  | "thread_exists" | "thread_running" | "too_early" | "too_large" | "too_many_pending" | "too_many_resends"
  | "unauthenticated" | "unexpected_answer" | "ungated_tool" | "unhealthy" | "unknown_action" | "unknown_checkpoint"
  | "unknown_graph" | "unknown_host" | "unknown_interrupt" | "unreachable" | "unstable_call" | "unsupported_approval"
  | "unsupported_option" | "unsupported_version" | "upstream_unavailable" | "usage" | "user_changed" | "write_failed"
  | "wrong_password";
