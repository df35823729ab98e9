export const crashCount = /* sql */ `
-- Consecutive runs in quarantine that started and never ended, because their process died. See runner/quarantine.ts.
alter table {schema}.threads add column crash_count integer not null default 0;
`;
