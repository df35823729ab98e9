// Holds only change requests and their revisions, so an ordinary request adds no entry.
export const changeRequests = /* sql */ `
create index requests_changes on {schema}.requests (tenant, requester, action, created_at)
where strpos(state, '"changesRequested":true') > 0 or strpos(state, '"revises":{') > 0;
`;
