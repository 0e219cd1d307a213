/*
 * Starts a connection. The guest's hello waits while the server is greeted with the same choice of protocols,
 * so that both sides speak the same one, and no request is read before the server's certificate has been
 * checked.
 */
#pragma once

#include "helpers/gateway/connection.h"

/* Reads the trust store. False after it has reported a failure. */
bool handshake_prepare(struct gateway *gateway);
/* For the phases before SPEAKING. Returns whether anything has changed. */
bool handshake_step(struct connection *connection);
